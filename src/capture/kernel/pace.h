/*
 * When the reader of the ring wakes. A deferred sample wakes it at once, which is just after a tick
 * of the sampling clock. On a busy CPU it is then done before the next tick, and the target is
 * charged with its time. So while such samples are frequent, a timer of random length wakes it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

struct pace {
	int epoll_fd, ring_fd, timer_fd;
	uint64_t rare_from; /* When the deferred samples so far would have come, if rare. */
	bool is_timed;
};

/* Adds the ring to the epoll set. */
MUST_CHECK struct error *pace_init(struct pace *pace, int epoll_fd, int ring_fd);
void pace_deinit(struct pace *pace);

void pace_note_deferred(struct pace *pace, uint64_t time);
/* Call it after each reading of the ring. */
void pace_plan_waking(struct pace *pace);
