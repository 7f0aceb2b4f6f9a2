/* The processes of a recording, as they were at the time of the sample being handled. */
#pragma once

#include "process/memory.h"
#include "process/space.h"

struct postponed_mapping {
	struct map_report report;
	uint64_t time;
};

struct process {
	pid_t pid, parent;
	char comm[COMM_SIZE];
	struct address_space space;
	struct open_memory *memory;		    /* In the table's `memories`, or NULL. */
	VECTOR(struct postponed_mapping) postponed; /* Not in `space` until process_catch_up(). */
	uint64_t salt;	/* For cached rules. It changes whenever they become wrong. */
	uint64_t trust; /* The table's, unless records of this process may have been missed. */
	uint64_t snapshot_time, gone_at;
	uint64_t tidied_until; /* Files last used before this have been checked for being mapped. */
	uint64_t checked_until; /* Though it is not trusted, its mappings hold up to this time. */
	bool lost_a_thread, lost_main_thread;
	bool is_watched;  /* Its records come to us. */
	bool was_pruned;  /* The kernel may have walked by mappings that are no longer listed. */
	bool awaits_exec; /* A command that we launched, and that is still running our code. */

	/* What samples have said of this address space. All zero before the first. */
	uint64_t start_time, exec_id, cgroup;
	/* What the kernel holds for it: under which key, and a hash of it. Zero for nothing. */
	uint32_t global_pid;
	uint64_t published;
	struct process_runtimes *runtimes; /* For the owner of the table. */
};

/* All zero but `files.images.warnings` is an empty table. */
struct process_table {
	struct map processes;
	struct file_set files;
	struct process_memories memories;
	uint64_t trust, generations, sweeps;
	/* Called when what the kernel holds for a process becomes wrong or useless. May be NULL. */
	void (*unpublish)(void *context, struct process *process);
	void *context;
	/* Called when an address space is forgotten. May be NULL. */
	void (*forget_runtimes)(struct process *process);
	/* Likewise, while its mappings are still listed. */
	void (*forget_space)(void *context, struct process *process);
	void *forget_context;
};

void process_table_deinit(struct process_table *table);

struct process *process_find(const struct process_table *table, pid_t pid);
/* Finds the process, or adds one that has no mappings and is not trusted. */
MUST_CHECK struct error *process_enter(struct process_table *table, pid_t pid,
				       struct process **process);

MUST_CHECK struct error *process_forked(struct process_table *table, pid_t parent, pid_t child);
MUST_CHECK struct error *process_called_exec(struct process_table *table, pid_t pid);
MUST_CHECK struct error *process_mapped(struct process_table *table, struct process *process,
					const struct map_report *report, uint64_t time);

/*
 * Most short processes are never sampled, so what they map can wait. The path must outlive the
 * table. Call process_catch_up() before anything looks at the mappings, or adds to them.
 */
MUST_CHECK struct error *process_postpone_mapping(struct process_table *table,
						  struct process *process,
						  const struct map_report *report, uint64_t time);
MUST_CHECK struct error *process_catch_up(struct process_table *table, struct process *process);

/* Forgets its address space. */
void process_reset(struct process_table *table, struct process *process);
/* Makes every rule cached for it miss. */
void process_invalidate(struct process_table *table, struct process *process);

/* Records were lost, and nothing says whose. */
void process_table_distrust(struct process_table *table);

static inline bool process_is_trusted(const struct process_table *table,
				      const struct process *process)
{
	return process->trust == table->trust;
}

static inline void process_distrust(const struct process_table *table, struct process *process)
{
	process->trust = table->trust - 1;
}

/*
 * Drops the mappings that `maps` does not bear out. If `maps` is from after a loss of records, one
 * that has taken turns with other code may have left and come back: pass `only_steady`.
 */
void process_prune(struct process_table *table, struct process *process,
		   const struct proc_maps *maps, bool only_steady);
/* Through `task`, or else any thread that lives. `maps` stays empty if there is none. */
MUST_CHECK struct error *process_read_maps(const struct process *process, pid_t task,
					   struct proc_maps *maps);
/* Takes in the executable mappings among `maps`, and trusts the process from now on. */
MUST_CHECK struct error *process_take_snapshot(struct process_table *table, struct process *process,
					       const struct proc_maps *maps);
/* Adds a running process from /proc. */
MUST_CHECK struct error *process_discover(struct process_table *table, pid_t pid);

/* Frees what is over. No sample or record from before `settled` is still to come. */
void process_table_sweep(struct process_table *table, uint64_t settled);
