#include "table/pack.h"

#include <string.h>

static bool has_plain_cfa(const struct rule *rule)
{
	const struct cfa_rule *cfa = &rule->cfa;

	/* The walker takes the signature off every return address. */
	return !(rule->flags & ~(uint32_t)(RULE_RA_SIGNED | RULE_KEY_B)) && !cfa->scale &&
	       (cfa->base == NATIVE_SP || cfa->base == NATIVE_FP) &&
	       cfa->offset >= NATIVE_CALL_PUSHES && cfa->offset <= PACKED_OFFSET_MAX;
}

/* How many words below the CFA a value is saved, or -1. */
static int32_t depth_of(const struct value_rule *value)
{
	if (value->kind != VALUE_LOAD || value->base != RULE_BASE_CFA || value->offset % 8 ||
	    value->offset >= 0)
		return -1;
	return -(value->offset / 8);
}

#ifdef __aarch64__
static bool pack_slots(const struct rule *rule, uint64_t *slots)
{
	const struct value_rule *fp = &rule->registers[NATIVE_FP];
	int32_t depth = rule->ra.kind == VALUE_SAME ? 0 : depth_of(&rule->ra);

	if (depth < 0 || depth > ARM64_DEEPEST_RETURN ||
	    (fp->kind != VALUE_SAME && (!depth || depth_of(fp) != depth + 1)))
		return false;
	*slots = (uint64_t)depth << ARM64_RETURN_SHIFT |
		 (fp->kind != VALUE_SAME ? ARM64_SAVES_FP : 0);
	for (unsigned i = 1; i < NATIVE_SAVE_SLOTS; i++)
		if (rule->registers[native_slot_register(i)].kind != VALUE_SAME)
			*slots |= UINT64_C(1) << (i - 1);
	return true;
}
#else
static bool pack_slots(const struct rule *rule, uint64_t *slots)
{
	*slots = 0;
	for (unsigned i = 0; i < NATIVE_SAVE_SLOTS; i++) {
		const struct value_rule *value = &rule->registers[native_slot_register(i)];
		int32_t slot = depth_of(value) - 1;

		if (value->kind == VALUE_UNDEFINED || value->kind == VALUE_UNKNOWN)
			*slots |= (uint64_t)SLOT_LOST << 4 * i;
		else if (slot > 0 && slot < SLOT_LOST)
			*slots |= (uint64_t)slot << 4 * i;
		else if (value->kind != VALUE_SAME)
			return false;
	}
	return depth_of(&rule->ra) == 1;
}
#endif

uint64_t rule_pack(const struct rule *rule)
{
	uint64_t source = (uint64_t)(rule->source & 3) << PACKED_SOURCE_SHIFT;
	uint64_t general = source | packed_of_kind(PACKED_GENERAL), slots = 0, frame;
	bool is_slow;

	if (rule->ra.kind == VALUE_UNDEFINED)
		return source | packed_of_kind(PACKED_OUTERMOST);
	if (rule->cfa.kind == CFA_UNKNOWN)
		return source | packed_of_kind(PACKED_UNKNOWN);
	if (!has_plain_cfa(rule) || !pack_slots(rule, &slots))
		return general;
	/* Hand-written callers can base their CFA on a register that a call may clobber. */
	for (unsigned number = 0; number < NATIVE_REGISTERS; number++)
		if (!(NATIVE_CALLEE_SAVED >> number & 1) &&
		    rule->registers[number].kind != VALUE_SAME)
			return general;
	frame = source | (uint64_t)rule->cfa.offset << 32 |
		(rule->cfa.base == NATIVE_FP ? PACKED_FROM_FP : 0);
	if (rule->cfa.kind == CFA_PLT && !slots && rule->cfa.addend >= 0 && rule->cfa.addend < 16)
		return frame | packed_of_kind(PACKED_PLT) | (uint64_t)rule->cfa.addend;
	if (rule->cfa.kind != CFA_SUM)
		return general;
	is_slow = native_loses_fp(slots) || !native_return_depth(slots) ||
		  (NATIVE_HAS_LINK && rule->source == SOURCE_FRAME_POINTER);
	return frame | slots | packed_of_kind(is_slow ? PACKED_SLOW : PACKED_SIMPLE);
}

struct general_rule general_rule_of(const struct rule *rule)
{
	struct general_rule general = { .cfa = rule->cfa, .ra = rule->ra, .flags = rule->flags };

	memcpy(general.registers, rule->registers, sizeof general.registers);
	return general;
}
