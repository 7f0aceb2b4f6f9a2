/*
 * A step's loops are each bounded, but a process can make every frame take them to their ends. That
 * would hold a CPU for seconds with interrupts off, so a walk has one allowance for them all.
 */
#pragma once

#include "walk/managed.h"

enum {
	WALK_MOST_ROUNDS = 1 << 16
};

/* Counts a round, in the last word of the runtime's state. False once there are none left. */
static ALWAYS_INLINE bool walk_take_round(struct walk *walk, enum runtime_id runtime)
{
	return WALK_RUNTIME_STATE(walk, runtime)[RUNTIME_STATE_WORDS - 1]++ < WALK_MOST_ROUNDS;
}
