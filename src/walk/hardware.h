/* What a CPU keeps of a thread's calls. See docs/hardware-stacks.md. */
#pragma once

#include "walk/state.h"

enum {
	MOST_BRANCHES = 32,
	SHADOW_BYTES = 4 * WALK_WINDOW, /* How much of a shadow stack is read. */
};

/* As perf's struct perf_branch_entry. */
struct branch_record {
	uint64_t from, to, flags;
};

struct hardware_stacks {
	const struct branch_record *branches; /* Calls, innermost first. */
	uint64_t branch_count;
	/* The end of the thread's shadow stack, or 0. Its words are read as the stack's are. */
	uint64_t shadow_top;
	uint64_t shadow_pointer; /* 0 if unknown, as it is to a profiler. */
};

/* Whether the last frame is the one that the walk stands at, and no rule could take it further. */
static ALWAYS_INLINE bool walk_is_stuck(const struct walk *walk, uint32_t status)
{
	const uint32_t outcomes = 1U << OUTCOME_NO_FILE | 1U << OUTCOME_NO_RULE |
				  1U << OUTCOME_BAD_RULE | 1U << OUTCOME_NO_REGISTER |
				  1U << OUTCOME_UNREADABLE | 1U << OUTCOME_NOT_CAPTURED |
				  1U << OUTCOME_BAD_FRAME;

	return status < OUTCOME_COUNT && outcomes >> status & 1 && walk->count > walk->settled &&
	       walk->frames[(walk->count - 1) % WALK_MAX_FRAMES] == walk->at.frame;
}
