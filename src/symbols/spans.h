/* Ranges of addresses that may overlap or nest, each with a number. All zero is an empty set. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct span {
	uint64_t start, end;
	uint64_t reach; /* The highest end among this span and those before it. */
	uint32_t number;
};

struct spans {
	VECTOR(struct span) list;
};

/* Passes over a range that is empty, or that a linker has marked as discarded code. */
MUST_CHECK struct error *spans_add(struct spans *spans, uint64_t start, uint64_t end,
				   uint32_t number);
/* After the last addition, and before the first search. */
void spans_sort(struct spans *spans);
/* The highest number among the spans that hold `address`. */
bool spans_find(const struct spans *spans, uint64_t address, uint32_t *number);
