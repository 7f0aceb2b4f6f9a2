/* The rows of the live view: all functions, or the callers or callees of a chain of calls. */
#pragma once

#include "views/live/history.h"

enum live_order {
	BY_SELF,
	BY_TOTAL,
	BY_NAME,
	BY_FILE,
};

struct live_query {
	uint64_t window;
	/* From the function that was opened first, outwards; or inwards, with `callees`. */
	const uint32_t *chain;
	size_t chain_length;
	bool callees;
	const char *search; /* Part of a name or a file, in either case. */
	enum live_order order;
};

/* Good until the history next changes. */
struct live_row {
	const struct live_function *function;
	uint32_t id;
	/*
	 * The samples whose stacks hold the chain and this function: at their inner end, or at all.
	 */
	uint64_t self, total;
};

/* All zero is empty. */
struct live_tally {
	VECTOR(struct live_row) rows;
	uint64_t covered; /* Nanoseconds. */
	uint64_t samples, truncated;
	uint64_t chain_self, chain_total;
};

MUST_CHECK struct error *live_tally_count(struct live_tally *tally, const struct history *history,
					  const struct live_query *query);
void live_tally_deinit(struct live_tally *tally);
