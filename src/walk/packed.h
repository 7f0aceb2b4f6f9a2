/* The step by a packed rule. Part of walk/walker.h. */
#pragma once

#include "walk/uretprobes.h"

enum {
	LARGEST_GUESSED_FRAME = 8 << 20
};

/* Gives 1 if a call ends at `address`, 0 if not, and -1 if the code cannot be read. */
WALK_FUNCTION int walk_follows_call(struct walk *walk, uint64_t address)
{
	uint64_t in_page = address % WALK_WINDOW;

	WALK_REQUIRE(walk);
	if (address < WALK_WINDOW || native_is_kernel_address(address))
		return 0;
	if (env_read_code(walk, address - NATIVE_CALL_BYTES, &walk->code, NATIVE_CALL_BYTES))
		return native_follows_call(walk->code);
	/* The call may be among the first bytes of its mapping. */
	if (!in_page || in_page >= NATIVE_CALL_BYTES ||
	    !env_read_code(walk, address - in_page, &walk->code, NATIVE_CALL_BYTES))
		return -1;
	return native_follows_call(walk->code << 8 * (NATIVE_CALL_BYTES - in_page));
}

static ALWAYS_INLINE int read_return_address(struct walk *walk, uint64_t rule, uint64_t cfa)
{
	if (native_return_depth(rule))
		WALK_TRY(walk_read(walk, cfa - native_return_depth(rule)));
	else if (walk_is_exact(walk))
		WALK_TRY(walk_register(walk, NATIVE_LINK));
	else
		return OUTCOME_BAD_FRAME;
	walk->value = plain_address(walk->value);
	return WALK_GOING;
}

/* Steps by a simple packed rule, with none of the assumptions of walk_advance(). */
WALK_FUNCTION int packed_step(struct walk *walk, uint64_t rule)
{
	bool is_guess = packed_source(rule) == SOURCE_FRAME_POINTER;
	bool has_no_frame = NATIVE_HAS_LINK && !native_return_depth(rule) && !(rule >> 32);
	uint64_t sp, fp, cfa;

	WALK_REQUIRE(walk);
	sp = walk->at.registers[NATIVE_SP];
	fp = walk->at.registers[NATIVE_FP];
	cfa = (rule & PACKED_FROM_FP ? fp : sp) + (rule >> 32);
	if (walk_lacks_sp(walk) && !(rule & PACKED_FROM_FP)) {
		/* A function that saves a frame record points to it, which gives the CFA. */
		cfa = fp + native_lowest_depth(rule);
		if (!native_saves_fp(rule) || cfa - sp - 1 >= LARGEST_GUESSED_FRAME)
			return OUTCOME_NO_REGISTER;
		is_guess = true;
	}
	if (is_guess && !has_no_frame && (cfa % 8 || cfa - sp - 1 >= LARGEST_GUESSED_FRAME))
		return OUTCOME_NO_RULE;
	if (rule & PACKED_FROM_FP && !fp)
		return OUTCOME_NO_REGISTER;
	if (!has_no_frame && (cfa == sp || !walk_may_move_to(walk, cfa)))
		return OUTCOME_BAD_FRAME;
#ifndef __bpf__
	if (walk->lacks_red_zone && walk_is_exact(walk))
		rule = native_without_popped(rule, cfa - sp);
#endif
	if (native_loses_fp(rule)) {
		fp = 0;
	} else if (native_saves_fp(rule)) {
		WALK_TRY(walk_read(walk, cfa - native_lowest_depth(rule)));
		fp = walk->value;
	}
	WALK_TRY(read_return_address(walk, rule, cfa));
	/* Code that cannot be read from here is checked once its frame is the current one. */
	if (is_guess && !is_trampoline(walk, walk->value) && !walk_follows_call(walk, walk->value))
		return OUTCOME_NO_RULE;
	/* The trail finds earlier CFAs from the stack pointer, which must stay near them. */
	if (cfa - sp > INT32_MAX)
		walk_settle(walk);
	walk_push(walk, cfa << 24 | (rule & PACKED_SLOTS_MASK), packed_source(rule));
	walk->at.frame = walk->value - 1;
	walk->at.registers[NATIVE_SP] = cfa;
	walk->at.registers[NATIVE_FP] = fp;
	if (NATIVE_HAS_LINK)
		walk->at.lacks_sp = packed_source(rule) == SOURCE_FRAME_POINTER && !has_no_frame;
	return WALK_GOING;
}
