/* The stacks of tasks that were off the CPU before a recording began, taken without waking them. */
#pragma once

#include "capture/tracer.h"

struct sleepers {
	VECTOR(struct sleeper) all;
	uint64_t time;
};

void sleepers_deinit(struct sleepers *sleepers);

/* Opens their waits, and copies their stacks. It is quick, since any of them may wake. */
MUST_CHECK struct error *sleepers_find(struct sleepers *sleepers, const struct tracer *tracer,
				       uint64_t time);

/* Walks them, as samples of the tracer's, until `deadline`. Its programs must be attached. */
MUST_CHECK struct error *sleepers_hand_in(struct sleepers *sleepers, const struct tracer *tracer,
					  uint64_t deadline);

/* The same for one that has woken, before its process can change. It may have been walked. */
MUST_CHECK struct error *sleepers_hand_in_one(struct sleepers *sleepers,
					      const struct tracer *tracer, uint64_t id);
