/*
 * Making namers on a thread, before they are needed. The kernel takes 50 ms to print
 * /proc/kallsyms, and libc's debug file as long to inflate.
 */
#pragma once

#include <stdatomic.h>

#include "base/thread.h"
#include "symbols/namer.h"

/* Set `warnings` and what to read, and zero the rest. It must stay put, and outlive its namer. */
struct namer_job {
	const struct warnings *warnings;
	const char *kallsyms_path; /* For the kernel. A file has the next three instead. */
	const struct elf_file *elf;
	const struct debug_search *search;
	bool reads_source;
	VECTOR(uint64_t) addresses; /* Optional: some that will be looked up. */

	bool is_tried; /* A worker has done it, or found it too large. */
	bool is_delivered;
	uint64_t size; /* What it took of the worker's room. */
	struct namer *namer;
	struct error *error;
	VECTOR(struct error *) held_warnings;
};

/* Drops the result and its warnings. The job can then be done again. */
void namer_job_reset(struct namer_job *job);

/*
 * Does the job unless a worker has, and reports its warnings on the caller's thread. The namer
 * stays the job's.
 */
MUST_CHECK struct error *namer_job_finish(struct namer_job *job, struct namer **namer);

/* All zero is idle. While it is busy, its fields and its jobs belong to its thread. */
struct namer_worker {
	VECTOR(struct namer_job *) jobs;
	uint64_t room; /* Bytes left for the namers of files. One that needs more is passed over. */
	pthread_t thread;
	bool has_thread;
	atomic_bool is_done, should_stop;
};

/* Works through `jobs`, and empties it. Without a thread, they stay undone. */
void namer_worker_start(struct namer_worker *worker);
/* Takes the jobs back from a thread that has finished. It never waits for a job. */
void namer_worker_collect(struct namer_worker *worker);
/* Whether it has a thread even after that. */
bool namer_worker_is_busy(struct namer_worker *worker);
/* Waits for the job in hand, and leaves the later ones undone. */
void namer_worker_stop(struct namer_worker *worker);
void namer_worker_deinit(struct namer_worker *worker);
