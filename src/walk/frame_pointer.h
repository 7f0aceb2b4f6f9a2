/* The step for code that has no rule. Part of walk/walker.h. */
#pragma once

#include "walk/packed.h"

/* Nothing says where such code saves the other registers. */
#define GUESSED_RULE                                             \
	((uint64_t)SOURCE_FRAME_POINTER << PACKED_SOURCE_SHIFT | \
	 (PACKED_SLOTS_MASK & ~UINT64_C(15)))

#define RULE_WITHOUT_FRAME (GUESSED_RULE | UINT64_C(8) << 32)
#define RULE_AFTER_PUSH (GUESSED_RULE | UINT64_C(16) << 32 | 1)
#define RULE_WITH_FRAME (RULE_AFTER_PUSH | PACKED_FROM_FP)

/*
 * Whether the top of the stack looks as it does while a function has no frame: in a leaf, or in a
 * prologue or epilogue that has other instructions mixed in. A stale word can look the same.
 */
WALK_FUNCTION int may_lack_frame(struct walk *walk)
{
	uint64_t sp;

	WALK_REQUIRE(walk);
	sp = walk->at.registers[NATIVE_SP];
	if (walk_read(walk, sp) != WALK_GOING)
		return false;
	if (walk->value == walk->at.registers[NATIVE_FP] && walk_read(walk, sp + 8) != WALK_GOING)
		return false;
	return walk_follows_call(walk, walk->value) > 0;
}

/* For an interrupted frame in anonymous code, and for any frame in a file. */
WALK_FUNCTION int frame_pointer_step(struct walk *walk, int is_in_file)
{
	int status;

	WALK_REQUIRE(walk);
	status = env_inspect_code(walk, is_in_file);
	if (status == WALK_GOING)
		return packed_step(walk, walk->value);
	if (status != WALK_UNDECIDED)
		return status;
	if (!walk_is_exact(walk))
		return packed_step(walk, RULE_WITH_FRAME);

	walk->code = 0;
	if (!env_read_code(walk, frame_address(walk->at.frame), &walk->code, 8) &&
	    !env_read_code(walk, frame_address(walk->at.frame), &walk->code, 1))
		return OUTCOME_NO_RULE;
	switch (native_frame_stage(walk->code)) {
	case STAGE_NO_FRAME:
		return packed_step(walk, RULE_WITHOUT_FRAME);
	case STAGE_PUSHED:
		return packed_step(walk, RULE_AFTER_PUSH);
	default:
		return may_lack_frame(walk) ? env_in_doubt(walk)
					    : packed_step(walk, RULE_WITH_FRAME);
	}
}
