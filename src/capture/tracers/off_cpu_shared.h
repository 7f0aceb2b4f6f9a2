/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the off-CPU programs and user space say to each other. */
#pragma once

#include "capture/bpf/shared.h"

enum wait_state {
	WAIT_SLEEPING,
	WAIT_UNINTERRUPTIBLE,
	WAIT_IO,
	WAIT_STOPPED,
	WAIT_RUNNABLE,
	WAIT_STATE_COUNT
};

enum {
	MOST_WAITING_TASKS = 1 << 18,
	SLEEPER_KERNEL_FRAMES = 127,
	PATH_FRAMES = 32,
};

#define OFF_CPU_SECTION ".rodata.own"

struct off_cpu_config {
	uint64_t cgroup; /* The target's id, for SCOPE_CGROUP. */
};

/* A task's time off the CPU: in `state` from `since`, then runnable from `woken`. */
struct wait {
	uint64_t id;	/* Of its stack; 0 while the task runs. */
	uint64_t since; /* 0 if that was before the recording. */
	uint64_t woken; /* 0 if it has not been. */
	uint64_t state;
	uint64_t cpu_time; /* The task's, when the wait began. */
};

struct wait_message {
	struct record_header header;
	struct wait wait;
	uint64_t has_run; /* For how long the task had been back by the header's time. */
};

/* Kernel frames, which later stacks refer to by their value. Its size tells it from the other. */
struct path_message {
	struct record_header header;
	uint64_t id, count;
	uint64_t frames[PATH_FRAMES];
};

/* In the id of a sleeper's stack, and in none that the walker gives. */
#define SLEEPER_ID (UINT64_C(1) << 63)

/* A task that was off the CPU already when the recording began. */
struct sleeper_record {
	uint64_t key, id; /* In the map of waits. */
	struct space_identity identity;
	uint64_t cgroup, thread_pointer, main_stack_top;
	uint32_t pid, tid;
	uint32_t has_user_stack, kernel_count;
	char comm[16];
	struct native_frame registers;
	uint64_t kernel_frames[SLEEPER_KERNEL_FRAMES];
};
