#include "rows/code/eh_return.h"

#include "rows/code/frame_rule.h"

enum {
	RAX = 0,
	RDX = 1,
	RCX = 2,
	RDI = 5,
	LONGEST_FUNCTION = 4096,
	MOST_FUNCTIONS = 16,
	CONTEXT_RA = 19 * 8, /* In struct _Unwind_Context: 18 registers and the CFA come first. */
};

/* Only __builtin_eh_return saves the two result registers, and it leaves by way of rcx. */
static bool ends_eh_return(const struct rule *rule)
{
	return rule->cfa.kind == CFA_SUM && rule->cfa.base == RCX &&
	       rule->registers[RAX].kind == VALUE_LOAD && rule->registers[RDX].kind == VALUE_LOAD;
}

bool code_does_nothing(const struct elf_file *elf, uint64_t address)
{
	AUTO(elf_data) code = { 0 };
	struct instruction instruction;

	error_destroy(elf_read_address(elf, address, 16, &code));
	for (size_t at = 0;
	     at < code.size &&
	     instruction_decode(elf->arch, (struct bytes){ code.data + at, code.size - at },
				address + at, &instruction);
	     at += instruction.length)
		if (instruction.flow != FLOW_NEXT || instruction.effect_count ||
		    instruction.clobbers)
			return instruction.flow == FLOW_RETURN;
	return false;
}

struct findings {
	uint64_t overwrite; /* The last call that does anything. */
	struct value_rule ra;
};

/*
 * The function begins by making a context, in its frame, from its return address, which stays
 * there.
 */
static struct value_rule copy_of_ra(const struct frame *frame, const struct arch *arch)
{
	struct symbol context = symbol_plus(frame->registers[RDI], CONTEXT_RA - 8);

	if (frame->registers[RDX].kind != SYMBOL_LOADED || context.kind != SYMBOL_SUM ||
	    context.base != arch->sp)
		return (struct value_rule){ .kind = VALUE_UNKNOWN };
	return (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = context.offset };
}

static struct error *read_function(const struct elf_file *elf, uint64_t start, uint64_t end,
				   struct findings *findings)
{
	AUTO(elf_data) code = { 0 };
	struct instruction instruction;
	struct frame frame;

	TRY(elf_read_address(elf, start, end - start, &code));
	frame_at_entry(&frame, elf->arch);
	for (size_t at = 0;
	     instruction_decode(elf->arch, (struct bytes){ code.data + at, code.size - at },
				start + at, &instruction);
	     at += instruction.length) {
		if (instruction.flow == FLOW_CALL && !findings->overwrite)
			findings->ra = copy_of_ra(&frame, elf->arch);
		if (instruction.flow == FLOW_CALL && !code_does_nothing(elf, instruction.target))
			findings->overwrite = instruction.address;
		frame_run(&frame, elf->arch, &instruction);
	}
	return NULL;
}

static struct error *mend(const struct elf_file *elf, const struct row_set *rows,
			  const struct row *last, struct row_set *mended)
{
	const struct row *first = last;
	struct findings findings = { 0 };

	while (!first->starts_function && first > rows->rows.items &&
	       last->start - first->start < LONGEST_FUNCTION)
		first--;
	if (!first->starts_function || first == last ||
	    last->start - first->start > LONGEST_FUNCTION)
		return NULL;
	TRY(read_function(elf, first->start, last->start, &findings));
	for (const struct row *row = first; findings.overwrite && row < last; row++) {
		struct rule rule = { .cfa = row_set_rule(rows, row->rule)->cfa,
				     .ra = findings.ra,
				     .source = SOURCE_CODE };

		if (row_end(row) <= findings.overwrite || rule.cfa.kind != CFA_SUM)
			continue;
		for (unsigned number = 0; number < elf->arch->register_count; number++)
			rule.registers[number].kind =
				number == elf->arch->sp ? VALUE_SAME : VALUE_UNKNOWN;
		TRY(row_set_add(mended,
				row->start > findings.overwrite ? row->start : findings.overwrite,
				row_end(row), &rule, false));
	}
	return NULL;
}

struct error *code_mend_eh_returns(const struct elf_file *elf, struct row_set *rows)
{
	AUTO(row_set) mended = { .arch = elf->arch };
	bool has_any = false;
	int count = 0;

	for (uint32_t i = 0; elf->arch == &arch_x86_64 && i < intern_count(&rows->rules); i++)
		has_any |= ends_eh_return(row_set_rule(rows, i));
	for (size_t i = 0; has_any && i < rows->rows.count && count < MOST_FUNCTIONS; i++) {
		if (ends_eh_return(row_set_rule(rows, rows->rows.items[i].rule))) {
			TRY(mend(elf, rows, &rows->rows.items[i], &mended));
			count++;
		}
	}
	return row_set_overlay(rows, &mended);
}
