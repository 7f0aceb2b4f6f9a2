/* The step by a packed rule. Part of walk/walker.h. */
#pragma once

#include "walk/uretprobes.h"

enum {
	LARGEST_GUESSED_FRAME = 8 << 20
};

/* Clears the slots below the stack pointer: their registers have been popped already. */
static ALWAYS_INLINE uint64_t without_popped_slots(uint64_t rule, uint64_t frame_size)
{
	for (unsigned i = 0; i < NATIVE_SAVE_SLOTS; i++) {
		uint64_t slot = rule >> 4 * i & 15;

		if (slot != PACKED_SLOT_LOST && 8 + 8 * slot > frame_size)
			rule &= ~(UINT64_C(15) << 4 * i);
	}
	return rule;
}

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

/* Steps by a simple packed rule, with none of the assumptions of walk_cached(). */
WALK_FUNCTION int packed_step(struct walk *walk, uint64_t rule)
{
	bool is_guess = packed_source(rule) == SOURCE_FRAME_POINTER;
	uint64_t sp, fp, cfa, slot;

	WALK_REQUIRE(walk);
	sp = walk->at.registers[NATIVE_SP];
	fp = walk->at.registers[NATIVE_FP];
	cfa = (rule & PACKED_FROM_FP ? fp : sp) + (rule >> 32);
	if (is_guess && (cfa % 8 || cfa - sp - 1 >= LARGEST_GUESSED_FRAME))
		return OUTCOME_NO_RULE;
	if (rule & PACKED_FROM_FP && !fp)
		return OUTCOME_NO_REGISTER;
	if (cfa == sp || !walk_may_move_to(walk, cfa))
		return OUTCOME_BAD_FRAME;
#ifndef __bpf__
	if (walk->lacks_red_zone && walk_is_exact(walk))
		rule = without_popped_slots(rule, cfa - sp);
#endif
	slot = rule & 15;
	if (slot == PACKED_SLOT_LOST) {
		fp = 0;
	} else if (slot) {
		WALK_TRY(walk_read(walk, cfa - 8 - 8 * slot));
		fp = walk->value;
	}
	WALK_TRY(walk_read(walk, cfa - 8));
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
	return WALK_GOING;
}
