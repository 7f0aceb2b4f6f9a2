/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The maps and settings of the BPF programs. User space sets the sizes that are left at 1. */
#pragma once

#include "capture/bpf/kernel.h"
#include "capture/bpf/lane.h"
#include "capture/bpf/shared.h"
#include "unspool/unspool.bpf.h"

const volatile struct sampler_config config = { 0 };
const volatile struct role role SEC(ROLE_SECTION) = { 0 };
struct sampler_counters counters = { 0 };

enum {
	RECENT_REGIONS = 4
};

/* What every sample uses, and so lies in the walk's preface, directly before its frames. */
struct preface {
	/* The regions that were searched last, in the space with this salt. */
	uint64_t recent_salt, next_recent;
	struct region recent[RECENT_REGIONS];
	/* The task that `sample` describes. */
	uint64_t task_start_time, task_id, task_cgroups, task_stamp;
	uint64_t unsignalled; /* Bytes sent since the ring's level was last looked at. */
	struct lane_writer lane;
	struct sample_record sample;
};

_Static_assert(sizeof(struct preface) <= sizeof(uint64_t) * WALK_PREFACE_WORDS, "must fit");

/*
 * The working memory of one walk, which is larger than a per-CPU map allows. The sampler has one
 * for each CPU. Probes, which it can interrupt, have another for each CPU, and then some to spare.
 */
struct scratch {
	uint64_t is_taken, walks; /* By probes. */
	uint64_t budget_time, budget_spent;
	uint64_t copy_from, pages_left;
	/* Of the task. The runtimes' programs read no kernel struct, so they load without BTF. */
	uint64_t main_stack_top, signal_stack, signal_stack_size, thread_pointer, is_main_thread;
	uint64_t shadow_top; /* 0 if it has no shadow stack. */
	union {
		struct walk walk;
		struct {
			char before[__builtin_offsetof(struct walk, frames) -
				    sizeof(struct preface)];
			struct preface preface;
		};
	};
};

static __always_inline struct preface *preface_of(struct walk *walk)
{
	return (struct preface *)walk->frames - 1;
}

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE); /* Only this makes the kernel align it. */
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct scratch));
} scratches SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1);
} ring SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_SPACES);
	__type(key, uint32_t);
	__type(value, struct space);
} spaces SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MAX_SPACES);
	__type(key, struct layout_key);
	__type(value, struct layout);
} layouts SEC(".maps");

/* Each table is an array of its own, so that its memory comes and goes with it. */
struct table_pages {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_INNER_MAP | BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, TABLE_PAGE_BYTES);
};

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, MAX_TABLES);
	__type(key, uint32_t);
	__array(values, struct table_pages);
} tables SEC(".maps");

/* A process or thread id, to its start time if a fork added it. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, uint64_t);
} followed SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(uint32_t));
} target_cgroup SEC(".maps");
