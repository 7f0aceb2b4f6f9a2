/*
 * Noticing that a CPU has come on line, however briefly it was off. As a CPU goes, perf detaches
 * for good the events that are bound to it and to no task, and tells nobody.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

/*
 * Two disabled events in one group, which perf breaks up along with the others. To read the size of
 * the group does not wake its CPU.
 */
struct tripwire {
	int leader, member; /* Both -1 while the CPU is off line. */
};

/* All zero watches nothing. */
struct cpu_watch {
	VECTOR(struct tripwire) wires; /* By CPU. */
	int list_fd;		       /* The kernel's list of the CPUs that are on line. */
	uint64_t list_hash, list_read_at, list_changed_at;
	uint64_t checked_at; /* When the wires last were. */
};

/* Comes before the events that it is to look after are opened. */
MUST_CHECK struct error *cpu_watch_init(struct cpu_watch *watch, size_t cpus);
void cpu_watch_deinit(struct cpu_watch *watch);

/* Whether to ask cpu_watch_has_returned() of every CPU now. Cheap enough for every round. */
bool cpu_watch_is_due(struct cpu_watch *watch);

/* Whether the CPU is on line, and has been off since the last time that it was. */
bool cpu_watch_has_returned(struct cpu_watch *watch, size_t cpu);

/* The CPU counts as having been off line, so that its return is reported again. */
void cpu_watch_forget(struct cpu_watch *watch, size_t cpu);
