/* The processes that a tracer probes, each with its links to the sites of its files. */
#pragma once

#include "capture/tracers/uprobe_files.h"

struct placement {
	struct probed_file *file;
	struct link_list links;
};

struct probed_process {
	pid_t pid;	/* Or EVERY_PROCESS. */
	pid_t anchor;	/* The thread by which the kernel knows which memory to probe. */
	uint64_t since; /* It was there at this time. */
	bool lost_anchor;
	VECTOR(struct placement) placements;
};

/* All zero but `warnings` and `uses_multi_links` is an empty set. */
struct probed_processes {
	const struct warnings *warnings;
	bool uses_multi_links;
	bool is_started;
	struct map by_pid;
	struct link_closer closer;
};

/* Stop it first. */
void probed_processes_deinit(struct probed_processes *set);

MUST_CHECK struct error *probed_processes_add(struct probed_processes *set, pid_t pid,
					      struct probed_process **result);
void probed_processes_forget(struct probed_processes *set, struct probed_process *process);

/* Gives a process the probes of `file`, which may be NULL. Once started, it links them at once. */
MUST_CHECK struct error *probed_processes_place(struct probed_processes *set,
						struct probed_process *process,
						struct probed_file *file);

/* Links all that has been placed. It fails only if nothing could be linked. */
MUST_CHECK struct error *probed_processes_start(struct probed_processes *set);
/* Returns once every link is closed. */
void probed_processes_stop(struct probed_processes *set);

/* Links a process's probes again, through another of its threads. */
void probed_processes_move_anchor(struct probed_processes *set, struct probed_process *process,
				  pid_t thread);

/* Releases the processes that have ended, and keeps the probes of those that outlive a thread. */
MUST_CHECK struct error *probed_processes_check_anchors(struct probed_processes *set,
							bool checks_all);

/* Takes the probes out of the files that have been written to. */
void probed_processes_unlink_stale(struct probed_processes *set, const struct probed_files *files);
