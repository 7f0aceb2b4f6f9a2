/* The step by a rule that does not pack. Part of walk/walker.h. */
#pragma once

#include "walk/registers.h"

WALK_FUNCTION int general_find_cfa(struct walk *walk)
{
	const struct cfa_rule *rule;
	uint64_t sum;

	WALK_REQUIRE(walk);
	rule = &walk->general.cfa;
	if (rule->kind == CFA_EXPRESSION) {
		WALK_TRY(env_evaluate(walk, (uint64_t)rule->offset, false));
		walk->cfa = walk->value;
		return WALK_GOING;
	}
	WALK_TRY(walk_register(walk, rule->base));
	sum = walk->value + (uint64_t)rule->offset;
	if (rule->scale) {
		WALK_TRY(walk_register(walk, rule->index));
		sum += walk->value * rule->scale;
	}
	if (rule->kind == CFA_LOAD) {
		WALK_TRY(walk_peek(walk, sum));
		sum = walk->value + (uint64_t)(int64_t)rule->addend;
	} else if (rule->kind == CFA_PLT && (int32_t)(walk->at.frame & 15) >= rule->addend) {
		sum += 8;
	}
	walk->cfa = sum;
	return WALK_GOING;
}

/*
 * Whether a register that a rule puts at `address` has in fact been restored already. Compilers
 * leave such rules in force to the end of an epilogue.
 */
static ALWAYS_INLINE bool is_restored(const struct walk *walk, const struct value_rule *rule,
				      uint64_t address)
{
	uint64_t sp = walk->at.registers[NATIVE_SP];

	if (walk->is_strict || !walk_is_exact(walk) || walk->general.flags & RULE_SIGNAL)
		return false;
	/*
	 * After it realigns the stack, gcc addresses the saved registers from the frame pointer,
	 * even once that is the caller's again. Such an address lies outside this frame.
	 */
	if (rule->base == NATIVE_FP)
		return address >= walk->cfa ||
		       address < sp - (walk->lacks_red_zone ? 0 : NATIVE_RED_ZONE);
	return walk->lacks_red_zone && address < sp && sp - address <= NATIVE_RED_ZONE;
}

/* Finds the caller's value of a register, or for NATIVE_REGISTERS its PC, in `walk->value`. */
WALK_FUNCTION int general_find_value(struct walk *walk, uint64_t number)
{
	const struct value_rule *rule;
	bool is_pc = number == NATIVE_REGISTERS;

	WALK_REQUIRE(walk);
	rule = is_pc ? &walk->general.ra : &walk->general.registers[number % NATIVE_REGISTERS];
	switch (rule->kind) {
	case VALUE_SAME:
		walk->value = walk->cfa;
		if (number == NATIVE_SP)
			return WALK_GOING;
		if (is_pc && NATIVE_HAS_LINK && walk_is_exact(walk))
			return walk_register(walk, NATIVE_LINK);
		if (is_pc)
			return OUTCOME_BAD_RULE;
		return walk_register(walk, number);
	case VALUE_LOAD:
	case VALUE_SUM:
		walk->value = walk->cfa;
		if (rule->base != RULE_BASE_CFA)
			WALK_TRY(walk_register(walk, rule->base));
		walk->value += (uint64_t)(int64_t)rule->offset;
		if (rule->kind == VALUE_SUM)
			return WALK_GOING;
		if (!is_pc && is_restored(walk, rule, walk->value))
			return walk_register(walk, number);
		return walk_peek(walk, walk->value);
	case VALUE_EXPRESSION_LOAD:
		WALK_TRY(env_evaluate(walk, (uint32_t)rule->offset, true));
		return walk_peek(walk, walk->value);
	case VALUE_EXPRESSION:
		return env_evaluate(walk, (uint32_t)rule->offset, true);
	default:
		return OUTCOME_NO_REGISTER;
	}
}

/* Fills one register of `walk->next`. To lose one is no fault until a rule needs it. */
WALK_FUNCTION int general_recover(struct walk *walk, uint64_t number)
{
	int status;

	WALK_REQUIRE(walk);
	status = general_find_value(walk, number);
	walk->next.registers[number % NATIVE_REGISTERS] = status == WALK_GOING ? walk->value : 0;
	if (status == WALK_GOING)
		walk->next.known |= 1U << number;
	return status == WALK_DEFERRED || number == NATIVE_SP ? status : WALK_GOING;
}

/* Steps by `walk->general`. */
WALK_FUNCTION int general_step(struct walk *walk, uint64_t source)
{
	bool is_signal;

	WALK_REQUIRE(walk);
	walk_settle(walk);
	if (walk->general.flags & RULE_NEW_THREAD && walk_is_exact(walk) &&
	    !walk->at.registers[NATIVE_RESULT])
		return OUTCOME_WHOLE;
	WALK_TRY(general_find_cfa(walk));
	walk->next.known = 0;
	for (uint64_t number = 0; number < NATIVE_REGISTERS; number++)
		WALK_TRY(general_recover(walk, number));
	WALK_TRY(general_find_value(walk, NATIVE_REGISTERS));
	if (!walk_may_move_to(walk, walk->next.registers[NATIVE_SP]))
		return OUTCOME_BAD_FRAME;

	is_signal = walk->general.flags & RULE_SIGNAL;
	walk->next.exact = is_signal;
	walk->next.lacks_sp = false;
	walk->next.frame = is_signal ? frame_address(walk->value) | FRAME_EXACT
				     : plain_address(walk->value) - 1;
	/* No call led to a signal trampoline: the handler returns to its first instruction. */
	if (is_signal && !walk->at.exact && !(walk->general.flags & RULE_INJECTED))
		walk->at.frame = (walk->at.frame + 1) | FRAME_EXACT;
	walk_push(walk, 0, source & 3);
	walk->at = walk->next;
	walk->in_memory = 0;
	walk->settled = walk->count;
	return WALK_GOING;
}
