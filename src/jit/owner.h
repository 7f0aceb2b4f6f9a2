/* The process that writes a JIT's files: what it calls itself, and whose files it may have made. */
#pragma once

#include "process/procfs.h"

struct jit_owner {
	pid_t own_pid; /* In its own PID namespace. */
	pid_t parent;
	uid_t users[4];	     /* Real, effective, saved and file-system. */
	uint64_t started_at; /* On our monotonic clock, and up to 10 ms early. */
	uint64_t stack;	     /* Where its first stack starts, which a fork keeps. */
	int64_t clock_offset;
	bool is_fork; /* It has not called exec. */
};

/* The error's code is ENOENT or ESRCH if the task is gone. */
MUST_CHECK struct error *jit_owner_read(pid_t task, struct jit_owner *owner);

/* An O_PATH descriptor of /tmp as the task sees it, or -1. It outlasts the task's mounts. */
int jit_owner_open_tmp(pid_t task);
