/* A command that is forked early, and waits at a gate until its recording is ready. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* All zero is no command. */
struct launch {
	pid_t pid;
	const char *name;
	int gate; /* A socket: one byte lets the child go, and a failed exec sends errno back. */
	bool at_gate; /* `gate` is open. */
	bool ended;
	/* Once ended, as a shell gives it: 128 + a signal, 127 not found, 126 refused. */
	int status;
};

/*
 * Forks. The command gets the signal state, limits and descriptors that the caller has now; if
 * `stdout_to_stderr`, its output is kept out of the caller's. Should the caller die, a child at
 * the gate exits, and one past it runs on. The caller has one thread, and stops ignoring SIGCHLD.
 */
MUST_CHECK struct error *launch_init(struct launch *launch, char *const *argv,
				     bool stdout_to_stderr);

/* Dismisses a child that is still at the gate. One that runs is left running. */
void launch_deinit(struct launch *launch);

/* Returns once the child has called exec. If that fails, the child has ended. */
MUST_CHECK struct error *launch_open_gate(struct launch *launch);

/* Collects the status, if the command has ended. Never waits. */
bool launch_has_ended(struct launch *launch);

/* Does nothing once the status is collected, when the id may be another process's. */
void launch_signal(const struct launch *launch, int signal);
