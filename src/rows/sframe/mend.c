#include "rows/sframe/mend.h"

#include "arch/instruction.h"
#include "base/numbers.h"

enum {
	WINDOW_SIZE = 32 << 10,
	WORD = 8,
	POP_RBP = 0x5d,
	LEAVE = 0xc9,
	REX_B = 0x41, /* Makes POP_RBP pop r13. */
};

struct mender {
	const struct elf_file *elf;
	struct row_set *rows;
	struct row_set mended; /* Only its rows are used: the rules stay in `rows`. */
	struct elf_data window;
	uint32_t *restored_rules;    /* For each rule: its restored form's number plus one, or 0. */
	const struct rule *previous; /* Of the row that leads into this one, or NULL. */
	bool is_restored;	     /* At the end of that row. */
};

static void mender_deinit(struct mender *mender)
{
	row_set_deinit(&mender->mended);
	elf_data_deinit(&mender->window);
	free(mender->restored_rules);
}

/* Empty where the file has no bytes. */
static struct error *code_at(struct mender *mender, uint64_t address, struct bytes *code)
{
	struct elf_data *window = &mender->window;
	uint64_t offset = address - window->address;

	*code = (struct bytes){ 0 };
	if (offset >= window->size || window->size - offset < LONGEST_INSTRUCTION) {
		if (!elf_segment_at(mender->elf, address))
			return NULL;
		elf_data_deinit(window);
		TRY(elf_read_address(mender->elf, address, WINDOW_SIZE, window));
		offset = 0;
	}
	*code = (struct bytes){ window->data + offset, window->size - offset };
	return NULL;
}

static struct error *number_with_fp(struct mender *mender, uint32_t number, enum value_kind kind,
				    uint32_t *changed)
{
	struct rule rule = *row_set_rule(mender->rows, number);

	rule.registers[mender->rows->arch->fp] = (struct value_rule){ .kind = (uint8_t)kind };
	return intern_add(&mender->rows->rules, &rule, sizeof rule, changed);
}

/* Gives part of `row` the frame pointer rule `kind`; VALUE_LOAD stands for the row's own. */
static struct error *add_part(struct mender *mender, const struct row *row, uint64_t start,
			      uint64_t end, enum value_kind kind)
{
	uint32_t number = row->rule, *restored = &mender->restored_rules[row->rule];

	end = MIN(end, row_end(row));
	if (end <= start)
		return NULL;
	if (kind == VALUE_SAME && *restored) {
		number = *restored - 1;
	} else if (kind != VALUE_LOAD) {
		TRY(number_with_fp(mender, row->rule, kind, &number));
		if (kind == VALUE_SAME)
			*restored = number + 1;
	}
	return row_set_append(&mender->mended, start, (uint32_t)(end - start), number,
			      row->starts_function && start == row->start);
}

static bool cfa_is_plain(const struct rule *rule, uint8_t base)
{
	return rule->cfa.kind == CFA_SUM && !rule->cfa.scale && rule->cfa.base == base;
}

/* Whether the slot that `rule` gives the frame pointer has been popped into it. */
static struct error *find_popped(struct mender *mender, const struct row *row,
				 const struct rule *rule, bool *is_popped)
{
	const struct arch *arch = mender->rows->arch;
	const struct rule *previous = mender->previous;
	const struct value_rule *slot = &rule->registers[arch->fp];
	int64_t depth = -(int64_t)slot->offset;
	struct bytes code;

	*is_popped = false;
	if (!previous || slot->base != RULE_BASE_CFA || !cfa_is_plain(rule, arch->sp) ||
	    rule->cfa.offset >= depth ||
	    memcmp(slot, &previous->registers[arch->fp], sizeof *slot) != 0)
		return NULL;
	if (mender->is_restored) {
		*is_popped = rule->cfa.offset <= previous->cfa.offset;
		return NULL;
	}
	/* To lie below the stack pointer proves nothing: a leaf may save it in the red zone. */
	if (rule->cfa.offset != depth - WORD || previous->cfa.offset != depth ||
	    !(cfa_is_plain(previous, arch->sp) || cfa_is_plain(previous, arch->fp)))
		return NULL;
	TRY(code_at(mender, row->start - 2, &code));
	*is_popped = code.size >= 2 &&
		     (code.data[1] == LEAVE || (code.data[1] == POP_RBP && code.data[0] != REX_B));
	return NULL;
}

enum fp_change {
	FP_KEPT,
	FP_SET_UP,
	FP_RELOADED,
	FP_LOST,
};

static enum fp_change fp_change_of(const struct arch *arch, const struct instruction *instruction)
{
	for (size_t i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->to != arch->fp || effect->kind == EFFECT_STORE ||
		    effect->kind == EFFECT_COMPARE)
			continue;
		if (effect->kind == EFFECT_SUM && effect->from == arch->sp)
			return FP_SET_UP;
		return effect->kind == EFFECT_LOAD || effect->from == SCRATCH_REGISTER ? FP_RELOADED
										       : FP_LOST;
	}
	return instruction->clobbers >> arch->fp & 1 ? FP_LOST : FP_KEPT;
}

static enum value_kind realigned_fp(const struct mender *mender, const struct rule *rule)
{
	if (mender->is_restored)
		return VALUE_SAME;
	if (!cfa_is_plain(rule, mender->rows->arch->sp))
		return VALUE_LOAD;
	/* The stack is not realigned here. Only an empty frame says where the register is. */
	return rule->cfa.offset == WORD ? VALUE_SAME : VALUE_UNKNOWN;
}

/*
 * In a function that realigns the stack, gcc says that the frame pointer is saved where it points.
 * It goes on saying so after the pop, and old releases begin to one instruction early.
 */
static struct error *add_realigned(struct mender *mender, const struct row *row,
				   const struct rule *rule)
{
	const struct arch *arch = mender->rows->arch;
	uint64_t from = row->start, address = from;

	while (address < row_end(row)) {
		struct instruction instruction;
		enum fp_change change = FP_LOST;
		struct bytes code;

		TRY(code_at(mender, address, &code));
		if (instruction_decode(arch, code, address, &instruction))
			change = fp_change_of(arch, &instruction);
		if (change == FP_LOST) {
			mender->is_restored = false;
			return add_part(mender, row, from, row_end(row), VALUE_UNKNOWN);
		}
		address = instruction_end(&instruction);
		if (change == FP_KEPT && instruction_falls_through(&instruction))
			continue;
		TRY(add_part(mender, row, from, address,
			     change == FP_SET_UP ? VALUE_SAME : realigned_fp(mender, rule)));
		mender->is_restored = change == FP_RELOADED;
		from = address;
	}
	return add_part(mender, row, from, address, realigned_fp(mender, rule));
}

static struct error *add_row(struct mender *mender, const struct row *row, const struct rule *rule)
{
	uint8_t fp = mender->rows->arch->fp;
	const struct value_rule *slot = &rule->registers[fp];
	bool is_popped = false;

	if (slot->kind == VALUE_LOAD && rule->source == SOURCE_CFI &&
	    !(rule->flags & RULE_SIGNAL)) {
		if (slot->base == fp && rule->cfa.kind == CFA_SUM && rule->cfa.base != fp)
			return add_realigned(mender, row, rule);
		TRY(find_popped(mender, row, rule, &is_popped));
	}
	mender->is_restored = is_popped;
	if (is_popped)
		return add_part(mender, row, row->start, row_end(row), VALUE_SAME);
	return VECTOR_PUSH(&mender->mended.rows, *row);
}

struct error *sframe_mend_rows(const struct elf_file *elf, struct row_set *rows)
{
	AUTO(mender) mender = { .elf = elf, .rows = rows };

	if (rows->arch != &arch_x86_64 || !rows->rows.count)
		return NULL;
	mender.restored_rules = calloc(intern_count(&rows->rules), sizeof *mender.restored_rules);
	if (!mender.restored_rules)
		return error_no_memory();
	TRY(VECTOR_RESERVE(&mender.mended.rows, rows->rows.count));
	VECTOR_EACH(row, &rows->rows) {
		const struct rule *rule = row_set_rule(rows, row->rule);

		if (mender.previous && (row->starts_function || row_end(row - 1) != row->start)) {
			mender.previous = NULL;
			mender.is_restored = false;
		}
		TRY(add_row(&mender, row, rule));
		mender.previous = rule;
	}
	free(rows->rows.items);
	rows->rows = mender.mended.rows;
	mender.mended.rows.items = NULL;
	return NULL;
}
