#include "rows/code/derivation.h"

#include "arch/idioms.h"
#include "rows/code/frame_rule.h"
#include "rows/code/lookahead.h"

void derivation_deinit(struct derivation *derivation)
{
	row_set_deinit(&derivation->disputed);
	map_deinit(&derivation->rule_at);
	map_deinit(&derivation->cases);
	VECTOR_DEINIT(&derivation->blocks);
	map_deinit(&derivation->block_at);
}

bool derivation_fetch(struct derivation *derivation, uint64_t address,
		      struct instruction *instruction)
{
	if (!derivation->budget)
		return false;
	derivation->budget--;
	return text_fetch(&derivation->survey->text, address, instruction);
}

bool derivation_known_rule(struct derivation *derivation, uint64_t address, struct rule *rule)
{
	struct survey *survey = derivation->survey;
	const struct arch *arch = survey->text.elf->arch;
	unsigned marks = text_marks(&survey->text, address);
	const struct map_entry *block =
		marks & MARK_DONE ? map_find(&derivation->rule_at, address) : NULL;
	const struct row *row = marks & MARK_OPEN ? NULL : row_set_find(survey->known, address);
	int32_t height;
	bool in_plt =
		idiom_is_in_plt(arch, text_bytes(&survey->text, address, LONGEST_IDIOM), &height);

	if (block || row) {
		*rule = block ? *row_set_rule(derivation->rows, (uint32_t)block->number)
			      : *row_set_rule(survey->known, row->rule);
		/* Jumps go to the start of a PLT stub, where the plain offset holds. */
		if (rule->cfa.kind == CFA_PLT && address % 16 == 0)
			rule->cfa = (struct cfa_rule){ CFA_SUM, rule->cfa.base,
						       .offset = rule->cfa.offset };
	} else if (in_plt || marks & MARK_ENTRY) {
		*rule = rule_at_entry(arch);
		rule->cfa.offset = in_plt ? height : rule->cfa.offset;
	}
	return block || row || in_plt || marks & MARK_ENTRY;
}

static bool fetch(void *context, uint64_t address, struct instruction *instruction)
{
	return derivation_fetch(context, address, instruction);
}

static bool known_rule(void *context, uint64_t address, struct rule *rule)
{
	return derivation_known_rule(context, address, rule);
}

static bool never_returns(void *context, const struct instruction *call)
{
	return text_marks(&((struct derivation *)context)->survey->text, call->address) &
	       MARK_STOPS;
}

bool derivation_look_ahead(struct derivation *derivation, uint64_t address, struct rule *rule)
{
	const struct lookahead_code code = { derivation->survey->text.elf->arch, fetch, known_rule,
					     never_returns, derivation };

	return lookahead_find_rule(&code, address, rule);
}
