#include "tally.h"

#include "rows/code/text.h"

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

/*
 * Compares the CFA, the return address and the callee-saved `registers`, a bit for each. Rules that
 * find the CFA by different registers count as contradicting, though both might be right.
 *
 * A register that has been pushed, or popped, is for a while both in its slot and in itself, and
 * compilers switch over late. That is no contradiction.
 */
static enum agreement rules_compare(const struct arch *arch, const struct rule *rule,
				    const struct rule *reference, uint64_t address,
				    uint32_t registers)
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

struct error *tally_rows(const struct elf_file *elf, const struct row_set *rows,
			 const struct row_set *reference, tally_listener listener,
			 struct tally *tally)
{
	AUTO(text) text = { 0 };
	uint64_t at = 0;

	TRY(text_init(&text, elf));
	*tally = (struct tally){ .code_bytes = text.size };
	VECTOR_EACH(row, &reference->rows) {
		const struct rule *wanted = row_set_rule(reference, row->rule);
		struct instruction instruction;

		/* A signal trampoline's FDE begins one byte or word early. */
		if (row->starts_function || at < row->start)
			at = row->start +
			     (wanted->flags & RULE_SIGNAL ? elf->arch->instruction_alignment : 0);
		for (; at < row_end(row) && text_fetch(&text, at, &instruction);
		     at += instruction.length) {
			const struct row *found = row_set_find(rows, at);
			const struct rule *rule = found ? row_set_rule(rows, found->rule) : NULL;
			enum agreement agreement = RULES_ONE_IS_SILENT;

			if (instruction.is_padding)
				continue;
			if (rule)
				agreement = rules_compare(elf->arch, rule, wanted, at,
							  elf->arch->callee_saved);
			if (agreement == RULES_AGREE &&
			    (rule->flags ^ wanted->flags) & RULE_RA_SIGNED)
				agreement = RULES_CONTRADICT;
			tally->counts[agreement]++;
			if (listener && agreement != RULES_AGREE)
				listener(elf->arch, at, agreement, rule, wanted);
		}
	}
	return NULL;
}
