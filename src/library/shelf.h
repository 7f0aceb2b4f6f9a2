/* Named stacks by id. They are copies, and so outlive the profile's. All zero is an empty shelf. */
#pragma once

#include "profile/profile.h"
#include "unspool/unspool.h"

/* A stack as the recorder gave it. */
struct arrival {
	uint64_t id, value, time;
	struct profile_sample stack;
};

struct shelf {
	struct intern parts; /* Strings, frames, lists of frames, and stacks with no id. */
	/* What has been made of the profile's locations, and of its stacks with their labels. */
	struct map by_location, by_sample;
	VECTOR(struct shelved) stacks;
	struct map by_id; /* Places in `stacks`. */
};

void shelf_deinit(struct shelf *shelf);

/* The profile's locations must have their names, and keep their numbers while stacks are added. */
MUST_CHECK struct error *shelf_add(struct shelf *shelf, const struct profile *profile,
				   const struct arrival *arrival);

/* What `*stack` points to lasts as long as the shelf. */
bool shelf_find(const struct shelf *shelf, uint64_t id, struct unspool_stack *stack);
