/* Whether a call to one address can lead to another in the same frame. */
#pragma once

#include "walk/host.h"

enum reach {
	REACH_NO,
	REACH_MAYBE, /* The code has jumps that cannot be followed. */
	REACH_YES,
};

/* All zero is empty. */
struct reach_cache {
	struct known_reach {
		uint64_t key;
		enum reach reach;
	} known[1024];
};

/* Follows jumps (tail calls and PLTs too) and steps over calls. `address` is any byte of code. */
enum reach reach_from(struct reach_cache *cache, const struct walk_target *target, uint64_t entry,
		      uint64_t address);

/* The end of the call instruction at `address`, or 0 if there is none. */
uint64_t reach_end_of_call(const struct walk_target *target, uint64_t address);
