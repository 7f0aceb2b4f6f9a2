#include "rows/compare.h"

struct cfa_rule rule_cfa_at(const struct rule *rule, uint64_t address)
{
	struct cfa_rule cfa = rule->cfa;

	if (cfa.kind != CFA_PLT)
		return cfa;
	return (struct cfa_rule){ CFA_SUM, cfa.base,
				  .offset = cfa.offset +
					    ((int32_t)(address % 16) >= cfa.addend ? 8 : 0) };
}

static bool is_lost(const struct value_rule *value)
{
	return value->kind == VALUE_UNKNOWN || value->kind == VALUE_UNDEFINED;
}

static enum agreement compare_register(const struct arch *arch, const struct cfa_rule *cfa,
				       const struct value_rule *value,
				       const struct value_rule *reference)
{
	if (!memcmp(value, reference, sizeof *value) || is_lost(reference) ||
	    (reference->kind == VALUE_SAME && value->kind == VALUE_LOAD))
		return RULES_AGREE;
	if (is_lost(value))
		return RULES_ONE_IS_SILENT;
	/* Where the stack pointer is known, a popped slot lies below it. */
	if (value->kind == VALUE_SAME && reference->kind == VALUE_LOAD &&
	    (cfa->base != arch->sp || reference->base != RULE_BASE_CFA ||
	     reference->offset < -cfa->offset))
		return RULES_AGREE;
	return RULES_CONTRADICT;
}

enum agreement rules_compare(const struct arch *arch, const struct rule *rule,
			     const struct rule *reference, uint64_t address, uint32_t registers)
{
	struct cfa_rule cfa = rule_cfa_at(rule, address), wanted = rule_cfa_at(reference, address);
	enum agreement worst = RULES_AGREE;

	if (rule->ra.kind == VALUE_UNDEFINED && reference->ra.kind == VALUE_UNDEFINED)
		return RULES_AGREE;
	if (cfa.kind == CFA_UNKNOWN)
		return RULES_ONE_IS_SILENT;
	if (memcmp(&cfa, &wanted, sizeof cfa) != 0 ||
	    (memcmp(&rule->ra, &reference->ra, sizeof rule->ra) != 0 &&
	     !(rule->ra.kind == VALUE_LOAD &&
	       (reference->ra.kind == VALUE_SUM || reference->ra.kind == VALUE_SAME))))
		return RULES_CONTRADICT;
	for (; registers; registers &= registers - 1) {
		int number = __builtin_ctz(registers);
		enum agreement agreement = compare_register(arch, &cfa, &rule->registers[number],
							    &reference->registers[number]);

		worst = agreement > worst ? agreement : worst;
	}
	return worst;
}
