/*
 * Which parts of a profile go into a file, and in what order. The order follows from their content
 * alone, and puts like next to like, since deflate looks back only 32 KiB.
 */
#pragma once

#include "profile/profile.h"

struct numbering {
	VECTOR(uint32_t) parts; /* The profile's numbers, in the order of the file. */
	uint32_t *ids;		/* For each of the profile's numbers, its id in the file or 0. */
};

struct pprof_order {
	const struct profile *profile;
	struct numbering mappings, functions, locations, stacks, label_sets;
	VECTOR(uint32_t) samples;
};

MUST_CHECK struct error *pprof_order_init(struct pprof_order *order, const struct profile *profile);
void pprof_order_deinit(struct pprof_order *order);
