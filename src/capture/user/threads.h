/* What a perf sample does not say of its thread, followed through the records between samples. */
#pragma once

#include "base/map.h"
#include "capture/user/record.h"

struct user_thread {
	char name[COMM_SIZE]; /* Empty if unknown. */
	uint64_t last_seen;
	bool may_be_in_exec, has_exited;
	/* By CPU, the one event whose samples count. A thread can inherit one and be given one. */
	uint64_t events[];
};

struct user_threads {
	struct map by_id;
	size_t cpus;
	uint64_t swept_at;
};

void user_threads_deinit(struct user_threads *threads);

/* Finds the thread, or adds it under the name that /proc has for it. NULL without memory. */
struct user_thread *user_threads_enter(struct user_threads *threads, pid_t tid, uint64_t time);

/* Takes in a record of a fork, a new name or an exit. */
MUST_CHECK struct error *user_threads_apply(struct user_threads *threads,
					    const struct user_record *record);
