/* The step for code that has no rule. Part of walk/walker.h. */
#pragma once

#include "walk/packed.h"

/* Nothing says where such code saves the other registers. */
#define GUESSED_RULE ((uint64_t)SOURCE_FRAME_POINTER << PACKED_SOURCE_SHIFT | NATIVE_ALL_LOST)

#define RULE_WITHOUT_FRAME (GUESSED_RULE | (uint64_t)NATIVE_CALL_PUSHES << 32)
/* With a link register, both registers still hold what has been pushed. */
#define RULE_AFTER_PUSH \
	(GUESSED_RULE | UINT64_C(16) << 32 | (NATIVE_HAS_LINK ? 0 : NATIVE_FP_BELOW_RETURN))
#define RULE_WITH_FRAME                                                                      \
	(GUESSED_RULE | UINT64_C(16) << 32 | NATIVE_RETURN_AT_TOP | NATIVE_FP_BELOW_RETURN | \
	 PACKED_FROM_FP | packed_of_kind(NATIVE_HAS_LINK ? PACKED_SLOW : PACKED_SIMPLE))

/* Whether the link register may hold a return address that is not in the frame record. */
static ALWAYS_INLINE bool link_may_be_live(struct walk *walk)
{
	uint64_t link = plain_address(walk->at.registers[NATIVE_LINK]);

	if (walk_read(walk, walk->at.registers[NATIVE_FP] + 8) == WALK_GOING &&
	    plain_address(walk->value) == link)
		return false;
	return walk_follows_call(walk, link) > 0 &&
	       native_call_may_reach(walk->code, link, frame_address(walk->at.frame));
}

/*
 * Whether the top of the stack looks as it does while a function has no frame: in a leaf, or in a
 * prologue or epilogue that has other instructions mixed in. A stale word can look the same.
 */
WALK_FUNCTION int may_lack_frame(struct walk *walk)
{
	uint64_t sp;

	WALK_REQUIRE(walk);
	if (NATIVE_HAS_LINK)
		return link_may_be_live(walk);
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
