/*
 * perf's records of forks, execs, mappings and exits, applied to the process table in step with the
 * samples.
 *
 * A task cannot go on while it is being sampled, and it writes these records before it goes on. So
 * once a sample has arrived, every record that bears on it is in some ring already.
 */
#pragma once

#include "capture/changes.h"
#include "capture/event_group.h"
#include "process/processes.h"

/* Hears of each change as soon as it is read, which may be on the stand-in's thread. */
struct sideband_listener {
	struct error *(*hear)(struct sideband_listener *listener, const struct change *change);
};

struct sideband {
	struct event_group group;
	struct process_table *table;
	struct jit_names *jit; /* Is told of forks. May be NULL. */
	struct changes changes;
	VECTOR(struct sideband_listener *) listeners;
	bool postpones;	       /* The mappings of processes that have had no sample. */
	struct error *failure; /* Of a read that had no way to report it. The next one does. */
	uint64_t read_at;
	uint64_t losing_until; /* Records from before this may be missing. */
	VECTOR(int) watches;   /* Those of the group's events that belong to a task. */
	uint64_t watches_checked_at;
	bool has_seen_exit;   /* Since then. */
	bool sees_every_task; /* Without inheritance, and so with no watches; */
	bool sees_one_cgroup; /* but perhaps only while they are in the target cgroup. */
};

MUST_CHECK struct error *sideband_init(struct sideband *sideband, struct process_table *table,
				       int epoll_fd);
void sideband_deinit(struct sideband *sideband);

MUST_CHECK struct error *sideband_listen(struct sideband *sideband,
					 struct sideband_listener *listener);
void sideband_stop_listening(struct sideband *sideband, const struct sideband_listener *listener);

/* Empties the rings. */
MUST_CHECK struct error *sideband_read(struct sideband *sideband);

/* Brings the table to how things were at `time`, which is past. */
MUST_CHECK struct error *sideband_advance(struct sideband *sideband, uint64_t time);

/*
 * Brings the mappings of `process` to what they were at `time`, which the table has reached, as far
 * as /proc can prove it. The process ends up trusted only if no record is missing since then.
 */
MUST_CHECK struct error *sideband_recover(struct sideband *sideband, struct process *process,
					  pid_t task, uint64_t time);
