/* The library's tracer: it names the stacks of a tool's programs, and keeps the latest by id. */
#pragma once

#include "capture/tracer.h"
#include "library/shelf.h"

struct tool_stacks {
	struct tracer tracer;
	struct recorder *recorder;
	const struct unspool_options *options;
	VECTOR(struct arrival) unnamed;
	uint64_t latest_time;
	size_t named_locations;
	/* When the newer is full, it takes the older's place. */
	struct shelf newer, older;
};

/* The recorder owns the result. Both it and `options` must outlive it. */
MUST_CHECK struct error *tool_stacks_create(struct recorder *recorder,
					    const struct unspool_options *options,
					    struct tool_stacks **stacks);

/* One round of the recorder's work. What it brings is named, shelved and given to `on_stack`. */
MUST_CHECK struct error *tool_stacks_work(struct tool_stacks *stacks);

/* Takes in the stacks that were sent before this call. It may stop once it has `wanted`. */
MUST_CHECK struct error *tool_stacks_flush(struct tool_stacks *stacks, uint64_t wanted);

bool tool_stacks_find(const struct tool_stacks *stacks, uint64_t id, struct unspool_stack *stack);
