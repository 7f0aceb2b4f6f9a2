/* Whether two rules for one instruction say the same. */
#pragma once

#include "rows/rows.h"

/* The rule's CFA, with a PLT's made a plain sum. */
struct cfa_rule rule_cfa_at(const struct rule *rule, uint64_t address);

enum agreement {
	RULES_AGREE,
	RULES_ONE_IS_SILENT, /* `rule` lacks the CFA, or a register that `reference` has. */
	RULES_CONTRADICT,
};

/*
 * Compares the CFA, the return address and the callee-saved `registers`, a bit for each. Rules that
 * find the CFA by different registers count as contradicting, though both might be right.
 *
 * A register that has been pushed, or popped, is for a while both in its slot and in itself, and
 * compilers switch over late. That is no contradiction.
 */
enum agreement rules_compare(const struct arch *arch, const struct rule *rule,
			     const struct rule *reference, uint64_t address, uint32_t registers);
