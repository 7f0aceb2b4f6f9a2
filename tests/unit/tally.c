#include "tally.h"

#include "rows/code/text.h"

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
