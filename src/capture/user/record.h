/* What the user engine asks perf for, and its records once they are out of the ring. */
#pragma once

#include "capture/sample.h"
#include "process/perf_ring.h"

/* PERF_SAMPLE_CGROUP may be added, and PERF_SAMPLE_READ with PERF_FORMAT_LOST. */
#define USER_SAMPLE_TYPE                                                               \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_CALLCHAIN | \
	 PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER)

struct user_record {
	uint32_t type; /* As perf's; 0 for a record that is damaged. */
	uint32_t cpu;
	size_t size; /* Of this allocation. */
	uint64_t time;
	pid_t pid, tid;
	union {
		struct {
			uint64_t event; /* The id of the event, or of the one it is a copy of. */
			uint64_t cgroup;
			uint64_t abi; /* Without PERF_SAMPLE_REGS_ABI_NONE, there is a position. */
			bool in_kernel;
			struct walk_position position;
			struct stack_piece stack;
			size_t kernel_count;
		};
		struct {
			char name[COMM_SIZE];
			bool is_exec;
		};
		pid_t parent_tid;
		uint64_t lost;
	};
	uint64_t kernel_frames[]; /* The stack's bytes follow. */
};

/* `*record` is for free(). */
MUST_CHECK struct error *user_record_create(const struct perf_event_header *raw,
					    uint64_t sample_type, uint32_t cpu,
					    struct user_record **record);
