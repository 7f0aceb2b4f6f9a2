/* One sample, as an engine hands it on. Stack bytes hold secrets, and go no further than a walk. */
#pragma once

#include "base/reader.h"
#include "process/procfs.h"
#include "walk/hardware.h"

struct stack_piece {
	uint64_t address;
	const uint8_t *bytes;
	size_t size;
};

struct sample {
	uint64_t time;
	uint32_t tracer;    /* Its number, or 0 for the engine's own event. */
	uint64_t id, value; /* A tracer's, as in unspool.bpf.h. */
	pid_t pid, tid;
	const char *thread_name;      /* NULL where the engine does not have it. */
	uint64_t cgroup;	      /* Its id, or 0. */
	uint64_t start_time, exec_id; /* Of the address space; zero where the engine has none. */

	const uint64_t *kernel_frames; /* As the kernel gives them: a PC, then return addresses. */
	size_t kernel_count;
	const uint64_t *frames; /* As the walker gives them. */
	size_t count;
	uint64_t sources;
	uint64_t serial;    /* The address space's, as the walker of `frames` knew it. */
	struct bytes notes; /* Each a runtime and a size of 32 bits, then its bytes, padded to 8. */
	uint32_t status;    /* An enum outcome, or WALK_DEFERRED. */

	/* Where the walk stopped, if user space can go on with it. */
	const struct walk_position *position;
	const struct managed_position *managed;	 /* May be NULL. */
	const struct hijacked_returns *hijacked; /* Likewise. */
	struct hardware_stacks hardware;
	const struct stack_piece *pieces;
	size_t piece_count;
	bool lacks_red_zone;
	/* If set: while this is true of `context`, the task's memory can be read in place. */
	bool (*has_not_run)(const void *context);
	const void *context;
};
