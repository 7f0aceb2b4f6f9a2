#include "rows/arm64_errata.h"

#include "arch/idioms.h"
#include "rows/code/eh_return.h"
#include "rows/code/frame_rule.h"

enum {
	PLT_PUSHES = 16,
	LONGEST_FUNCTION = 4096,
	LONGEST_CLONE = 256,
	CONTEXT_RA = 99 * 8, /* In struct _Unwind_Context: 98 registers and the CFA come first. */
};

/* The rows of one function, and where its corrections go. */
struct function {
	const struct elf_file *elf;
	const struct row_set *rows;
	const struct row *first, *end;
	struct row_set *mended;
};

static const struct rule *rule_of(const struct function *function, const struct row *row)
{
	return row_set_rule(function->rows, row->rule);
}

static uint64_t size_of(const struct function *function)
{
	return row_end(function->end - 1) - function->first->start;
}

static void shift(struct value_rule *value)
{
	if (value->kind == VALUE_LOAD && value->base == RULE_BASE_CFA)
		value->offset -= PLT_PUSHES;
}

/* The lazy-binding resolvers leave out of their CFA what the PLT has pushed. */
static bool is_resolver(const struct rule *rule)
{
	return rule->ra.kind == VALUE_LOAD && rule->ra.base == RULE_BASE_CFA &&
	       rule->ra.offset == PLT_PUSHES - 8;
}

static struct error *mend_resolver(const struct function *function)
{
	for (const struct row *row = function->first; row < function->end; row++) {
		struct rule rule = *rule_of(function, row);

		if (rule.cfa.kind != CFA_SUM)
			continue;
		rule.cfa.offset += PLT_PUSHES;
		shift(&rule.ra);
		for (size_t i = 0; i < RULE_REGISTERS; i++)
			shift(&rule.registers[i]);
		/* All has been popped. */
		if (!rule.cfa.offset)
			rule = (struct rule){ .cfa = rule.cfa, .source = rule.source };
		TRY(row_set_add(function->mended, row->start, row_end(row), &rule,
				row->starts_function));
	}
	return NULL;
}

static bool decode_at(const struct function *function, const struct elf_data *code, size_t at,
		      struct instruction *instruction)
{
	return at < code->size &&
	       instruction_decode(&arch_arm64, (struct bytes){ code->data + at, code->size - at },
				  function->first->start + at, instruction);
}

/* After clone, the new thread runs a few instructions that the parent's rule covers. */
static struct error *mend_clone(const struct function *function)
{
	const struct clone_convention convention = idiom_clone(&arch_arm64);
	AUTO(elf_data) code = { 0 };
	struct instruction instruction;
	struct frame frame;
	uint64_t start = 0;

	TRY(elf_read_address(function->elf, function->first->start, size_of(function), &code));
	frame_at_entry(&frame, &arch_arm64);
	for (size_t at = 0; decode_at(function, &code, at, &instruction);
	     at += instruction.length) {
		struct symbol number = frame.registers[convention.number];

		if (start && instruction.flow != FLOW_NEXT) {
			struct rule rule = *rule_of(function, function->end - 1);

			rule.flags |= RULE_NEW_THREAD;
			return row_set_add(function->mended, start, instruction_end(&instruction),
					   &rule, false);
		}
		if (instruction.flow == FLOW_SYSTEM_CALL && number.kind == SYMBOL_CONSTANT &&
		    (number.offset == convention.clone || number.offset == convention.clone3))
			start = instruction_end(&instruction);
		frame_run(&frame, &arch_arm64, &instruction);
	}
	return NULL;
}

/* Only __builtin_eh_return saves both the result registers and those that calls preserve. */
static bool is_eh_return(const struct rule *rule)
{
	return rule->registers[0].kind == VALUE_LOAD && rule->registers[3].kind == VALUE_LOAD &&
	       rule->registers[4].kind == VALUE_SAME && rule->registers[19].kind == VALUE_LOAD;
}

/* From `start` up to the return, across one jump to the epilogue. */
static struct error *add_overwritten(const struct function *function, const struct elf_data *code,
				     uint64_t start, struct value_rule ra)
{
	struct rule rule = { .ra = ra, .source = SOURCE_CODE };
	struct instruction instruction;
	const struct row *row;
	int jumps = 0;

	for (unsigned number = 19; number <= arch_arm64.fp; number++)
		rule.registers[number].kind = VALUE_UNKNOWN;
	while (jumps < 2 && (row = row_set_find(function->rows, start)) &&
	       decode_at(function, code, start - function->first->start, &instruction)) {
		rule.cfa = rule_of(function, row)->cfa;
		if (!rule.cfa.offset) /* The frame is gone, and the context with it. */
			rule.ra = (struct value_rule){ .kind = VALUE_UNKNOWN };
		TRY(row_set_add(function->mended, start, instruction_end(&instruction), &rule,
				false));
		if (instruction.flow == FLOW_RETURN)
			break;
		jumps += instruction.flow == FLOW_JUMP;
		start = instruction.flow == FLOW_JUMP ? instruction.target
						      : instruction_end(&instruction);
	}
	return NULL;
}

/*
 * See rows/code/eh_return.h. The first call makes a context that keeps the return address. The call
 * that overwrites the frame comes just before one of a debugger's hook, which does nothing.
 */
static struct error *mend_eh_return(const struct function *function)
{
	struct value_rule ra = { .kind = VALUE_UNKNOWN };
	uint64_t last_call = 0;
	AUTO(elf_data) code = { 0 };
	struct instruction instruction;
	struct frame frame;

	TRY(elf_read_address(function->elf, function->first->start, size_of(function), &code));
	frame_at_entry(&frame, &arch_arm64);
	for (size_t at = 0; decode_at(function, &code, at, &instruction);
	     at += instruction.length) {
		struct symbol context = symbol_plus(frame.registers[0], CONTEXT_RA);

		if (instruction.flow == FLOW_CALL && !last_call && context.kind == SYMBOL_SUM &&
		    context.base == arch_arm64.sp)
			ra = (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA,
						  .offset = context.offset };
		if (instruction.flow == FLOW_CALL &&
		    code_does_nothing(function->elf, instruction.target))
			return add_overwritten(function, &code, last_call, ra);
		if (instruction.flow == FLOW_CALL)
			last_call = instruction.address;
		frame_run(&frame, &arch_arm64, &instruction);
	}
	return NULL;
}

/* longjmp takes its jmp_buf for the CFA, and so gives neither its caller nor its destination. */
static bool is_longjmp(const struct rule *rule)
{
	return rule->cfa.kind == CFA_SUM && rule->cfa.base == 0 && rule->ra.kind == VALUE_LOAD &&
	       rule->ra.offset > 0;
}

static struct error *mend_longjmp(const struct function *function, const struct row *from)
{
	const struct rule rule = { .cfa.base = arch_arm64.sp, .ra.kind = VALUE_UNKNOWN };

	return row_set_add(function->mended, from->start, row_end(function->end - 1), &rule,
			   from->starts_function);
}

static struct error *mend(const struct function *function)
{
	const struct row *limit = function->rows->rows.items + function->rows->rows.count;

	if (size_of(function) > LONGEST_FUNCTION)
		return NULL;
	for (const struct row *row = function->first; row < function->end; row++) {
		if (is_longjmp(rule_of(function, row)))
			return mend_longjmp(function, row);
		if (is_resolver(rule_of(function, row)))
			return mend_resolver(function);
		if (is_eh_return(rule_of(function, row)))
			return mend_eh_return(function);
	}
	/* The new thread's own code follows, as an outermost frame. */
	if (function->end < limit && size_of(function) <= LONGEST_CLONE &&
	    rule_of(function, function->end)->ra.kind == VALUE_UNDEFINED)
		return mend_clone(function);
	return NULL;
}

struct error *arm64_mend_rows(const struct elf_file *elf, struct row_set *rows)
{
	AUTO(row_set) mended = { .arch = elf->arch };
	struct function function = { elf, rows, .end = rows->rows.items, .mended = &mended };

	if (elf->arch != &arch_arm64 || !rows->rows.count)
		return NULL;
	for (const struct row *limit = rows->rows.items + rows->rows.count; function.end < limit;) {
		function.first = function.end++;
		while (function.end < limit && !function.end->starts_function)
			function.end++;
		TRY(mend(&function));
	}
	return row_set_overlay(rows, &mended);
}
