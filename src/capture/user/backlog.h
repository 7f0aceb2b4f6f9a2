/*
 * Records on their way from perf's rings to the walker.
 *
 * In a ring, every sample takes the room of the largest stack copy, so a ring holds a few
 * hundredths of a second: less than it takes to build one large table. A thread therefore keeps the
 * rings empty, and holds on to the bytes that are really there.
 */
#pragma once

#include <pthread.h>

#include "capture/event_group.h"
#include "capture/user/record.h"

struct user_records {
	VECTOR(struct user_record *) list;
	size_t bytes;
};

struct backlog {
	struct event_group group;
	uint64_t sample_type;
	int epoll_fd, quit_fd;
	pthread_t thread;
	bool has_thread;

	pthread_mutex_t lock; /* For the rings and for `arrived`. */
	struct user_records arrived;

	struct user_records batch; /* By time. */
	size_t taken;
};

/* Call backlog_deinit() also after a failure. The rings may be smaller than `ring_size`. */
MUST_CHECK struct error *backlog_init(struct backlog *backlog, size_t ring_size);
void backlog_deinit(struct backlog *backlog);
size_t backlog_ring_size(const struct backlog *backlog);

/* Starts the thread. `sample_type` is that of every event in the group that takes samples. */
MUST_CHECK struct error *backlog_start(struct backlog *backlog, uint64_t sample_type);

/* The oldest record of the batch, which the caller frees; or NULL. */
struct user_record *backlog_take(struct backlog *backlog);
/* Makes a batch of all that has arrived. The last one must be used up. */
void backlog_next_batch(struct backlog *backlog);
