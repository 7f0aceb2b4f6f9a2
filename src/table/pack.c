#include "table/pack.h"

#include <string.h>

/* The slot that expresses `value`, or -1. */
static int slot_of(const struct value_rule *value)
{
	int32_t slot = -(value->offset / 8) - 1;

	switch (value->kind) {
	case VALUE_SAME:
		return 0;
	case VALUE_UNDEFINED:
	case VALUE_UNKNOWN:
		return PACKED_SLOT_LOST;
	case VALUE_LOAD:
		if (value->base == RULE_BASE_CFA && value->offset % 8 == 0 && slot > 0 &&
		    slot < PACKED_SLOT_LOST)
			return slot;
		return -1;
	default:
		return -1;
	}
}

static bool has_plain_frame(const struct rule *rule)
{
	const struct cfa_rule *cfa = &rule->cfa;

	return !rule->flags && !cfa->scale && (cfa->base == NATIVE_SP || cfa->base == NATIVE_FP) &&
	       cfa->offset >= 8 && cfa->offset <= PACKED_OFFSET_MAX &&
	       rule->ra.kind == VALUE_LOAD && rule->ra.base == RULE_BASE_CFA &&
	       rule->ra.offset == -8;
}

uint64_t rule_pack(const struct rule *rule)
{
	uint64_t source = (uint64_t)(rule->source & 3) << PACKED_SOURCE_SHIFT;
	uint64_t general = source | packed_of_kind(PACKED_GENERAL), slots = 0, frame;

	if (rule->ra.kind == VALUE_UNDEFINED)
		return source | packed_of_kind(PACKED_OUTERMOST);
	if (rule->cfa.kind == CFA_UNKNOWN)
		return source | packed_of_kind(PACKED_UNKNOWN);
	if (!has_plain_frame(rule))
		return general;
	/* Hand-written callers can base their CFA on a register that the ABI lets a call clobber.
	 */
	for (unsigned number = 0; number < NATIVE_REGISTERS; number++)
		if (!(NATIVE_CALLEE_SAVED >> number & 1) &&
		    rule->registers[number].kind != VALUE_SAME)
			return general;
	for (unsigned i = 0; i < NATIVE_SAVE_SLOTS; i++) {
		int slot = slot_of(&rule->registers[native_slot_register(i)]);

		if (slot < 0)
			return general;
		slots |= (uint64_t)slot << 4 * i;
	}
	frame = source | (uint64_t)rule->cfa.offset << 32 |
		(rule->cfa.base == NATIVE_FP ? PACKED_FROM_FP : 0);
	if (rule->cfa.kind == CFA_PLT && !slots && rule->cfa.addend >= 0 && rule->cfa.addend < 16)
		return frame | packed_of_kind(PACKED_PLT) | (uint64_t)rule->cfa.addend;
	if (rule->cfa.kind != CFA_SUM)
		return general;
	return frame | slots |
	       packed_of_kind((slots & 15) == PACKED_SLOT_LOST ? PACKED_LOSES_FP : PACKED_SIMPLE);
}

struct general_rule general_rule_of(const struct rule *rule)
{
	struct general_rule general = { .cfa = rule->cfa, .ra = rule->ra, .flags = rule->flags };

	memcpy(general.registers, rule->registers, sizeof general.registers);
	return general;
}
