/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the BPF programs and user space say to each other. */
#pragma once

#include "walk/hardware.h"

enum sampler_scope {
	SCOPE_PROCESSES, /* Those in the `followed` map. */
	SCOPE_THREADS,	 /* Likewise. */
	SCOPE_CGROUP,
	SCOPE_SYSTEM,
};

/* Read-only once loaded, so the verifier drops what is off. */
enum {
	MOST_CHOSEN_CPUS = 8192
};

struct sampler_config {
	uint32_t scope;
	uint16_t with_children, with_idle;
	uint64_t pid_namespace; /* The inode number of ours, or 0 for the initial one. */
	uint64_t ring_size, address_mask;
	uint32_t kernel_stack_limit, cpus;
	uint64_t vmap_lock; /* Its address, on kernels where a user read can deadlock on it. */
	uint64_t with_branches;
	/* A younger process's deferred samples wait for the reader's next round. */
	uint64_t waking_age;
	uint8_t unchosen_cpus[MOST_CHOSEN_CPUS / 8]; /* A bit for each that -C leaves out. */
};

/* The same for each object, which is loaded for the sampler or for one tracer. */
struct role {
	uint32_t tracer; /* Its number, from 1; or 0 for the sampler. */
};

#define ROLE_SECTION ".rodata.role"

/* In a key of `followed`: the rest is an id in our PID namespace, which is not the initial one. */
#define FOLLOWED_LOCAL_ID (UINT32_C(1) << 31)

enum {
	MAX_FOLLOWED = 1 << 17,
	MAX_SPACES = 1 << 14,
	MAX_TABLES = 1 << 13,
	SPARE_SCRATCHES = 32, /* For probes that find their CPU's in use. */
	SPACE_REGIONS = 124,  /* With the hash map's own header, a space fits in one page. */
};

/* Tells an address space from any other that had the same process id. */
struct space_identity {
	uint64_t start_time, exec_id;
};

/* The code of one process, as far as the kernel has been told. Keyed by the global tgid. */
struct space {
	struct space_identity identity;
	uint64_t salt;
	uint64_t serial; /* No mapping with a higher serial number is here. */
	uint64_t count;
	struct region regions[SPACE_REGIONS]; /* Sorted. */
};

struct layout_key {
	uint32_t global_pid, runtime;
};

struct layout {
	uint64_t salt; /* That of the space. */
	uint64_t words[RUNTIME_LAYOUT_BYTES / 8];
};

enum record_kind {
	RECORD_SAMPLE,
	/* A deferred sample is any number of pages, then its position, then the sample. */
	RECORD_PAGE,
	RECORD_POSITION,
	RECORD_NOTE,	 /* Any number of these come before a sample too. */
	RECORD_MESSAGE,	 /* From a tracer's own program. Its bytes follow the header. */
	RECORD_BRANCHES, /* Before a deferred sample. */
};

struct record_header {
	uint16_t kind, tracer;
	uint32_t scratch; /* The records of different samples mix only if this differs. */
	uint64_t time;	  /* The same for all the records of a sample. */
};

/* Its frames follow: the kernel's, then the user's. */
struct sample_record {
	struct record_header header;
	struct space_identity identity;
	uint64_t serial; /* Of the space that the walk used. */
	uint64_t cgroup;
	uint64_t sources;
	uint64_t id, value; /* As in unspool.bpf.h. */
	uint32_t pid, tid;  /* In our PID namespace. */
	uint32_t global_pid;
	uint16_t status; /* An enum outcome, or WALK_DEFERRED. */
	uint16_t kernel_frames;
	char comm[16];
};

struct page_record {
	struct record_header header;
	uint64_t address;
	uint8_t bytes[WALK_WINDOW];
};

struct position_record {
	struct record_header header;
	struct walk_position position;
	struct managed_position managed;
	struct hijacked_returns hijacked;
	uint64_t shadow_top;
};

struct branches_record {
	struct record_header header;
	uint64_t count;
	struct branch_record branches[MOST_BRANCHES];
};

struct note_record {
	struct record_header header;
	uint32_t runtime, size;
	uint8_t bytes[];
};

enum {
	DEFER_MAX_PAGES = 256,	  /* Copied for one sample. */
	DEFER_FEW_PAGES = 5,	  /* The same when the ring is nearly full. */
	DEFER_MAX_SCAN = 4096,	  /* Pages tried, holes included. */
	DEFER_BLIND_PAGES = 16,	  /* Tried where the top of the stack is unknown. */
	DEFER_BUDGET = 128 << 20, /* Bytes, for each CPU in each period. */
	DEFER_PERIOD_SECONDS = 4,
};

struct sampler_counters {
	uint64_t space_changes; /* By user space, which counts each once it is made. */
	uint64_t lost;		/* Samples that found the ring full. */
	uint64_t unfollowed;	/* Children that found the `followed` map full. */
};
