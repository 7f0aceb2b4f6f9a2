/*
 * Finds the items of an array that are each two 32-bit numbers, as stacks and samples are. It holds
 * only their positions, and so takes a sixth of the memory of a map.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum {
	PAIR_SIZE = 2 * sizeof(uint32_t)
};

struct pair_index {
	uint32_t *slots; /* A position plus one, or 0. */
	size_t slot_count;
};

void pair_index_deinit(struct pair_index *index);

/* Gives the position of `pair` among `items`. If that is `count`, the caller must append it. */
MUST_CHECK struct error *pair_index_enter(struct pair_index *index, const void *items, size_t count,
					  const void *pair, uint32_t *position);
