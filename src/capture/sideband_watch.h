/* Which tasks the sideband gets records of. */
#pragma once

#include "capture/sideband.h"

/* Asks for the records of a thread and of the tasks it will start; or see event_group_open(). */
MUST_CHECK struct error *sideband_watch(struct sideband *sideband, pid_t task, unsigned long flags);

/*
 * perf drops a task's events when it executes a set-user-ID program, and its children then inherit
 * none. Asks again for the records of `process`, and of its ancestors back to that program.
 */
void sideband_watch_again(struct sideband *sideband, struct process *process);

/* Now and then, closes the events whose tasks have all exited. */
MUST_CHECK struct error *sideband_tidy_watches(struct sideband *sideband, uint64_t time);
