#include "audit/frames.h"

#include "base/numbers.h"

enum {
	WORD = 8
};

struct evidence {
	bool has_rule, has_frame, saves_pointer, calls;
	bool saves_pointer_elsewhere; /* In a place that cannot be part of a frame record. */
};

static bool is_saved_at(const struct value_rule *rule, unsigned base, int64_t offset)
{
	return rule->kind == VALUE_LOAD && rule->base == base && rule->offset == offset;
}

/* A frame record is the caller's frame pointer, and in the next word the return address. */
static bool has_record(const struct arch *arch, const struct rule *rule)
{
	return rule->ra.kind == VALUE_LOAD && is_saved_at(&rule->registers[arch->fp], rule->ra.base,
							  (int64_t)rule->ra.offset - WORD);
}

static bool points_at_record(const struct arch *arch, const struct rule *rule)
{
	const struct value_rule *pointer = &rule->registers[arch->fp];

	/* A realigned frame, whose record holds a copy of the return address. */
	if (is_saved_at(pointer, arch->fp, 0))
		return true;
	return has_record(arch, rule) && rule->cfa.kind == CFA_SUM && rule->cfa.base == arch->fp &&
	       is_saved_at(pointer, RULE_BASE_CFA, -rule->cfa.offset);
}

static void read_rule(struct evidence *evidence, const struct arch *arch, const struct rule *rule)
{
	bool saves_pointer = rule->registers[arch->fp].kind != VALUE_SAME;

	evidence->has_rule = true;
	evidence->has_frame |= points_at_record(arch, rule);
	evidence->saves_pointer |= saves_pointer;
	evidence->saves_pointer_elsewhere |= saves_pointer && !has_record(arch, rule);
}

/* The instruction's last effect on the frame pointer; `*changes` also if it has no such form. */
static const struct effect *effect_on_pointer(const struct arch *arch,
					      const struct instruction *instruction, bool *changes)
{
	const struct effect *found = NULL;

	for (unsigned i = 0; i < instruction->effect_count; i++) {
		const struct effect *effect = &instruction->effects[i];

		if (effect->to == arch->fp && effect->kind != EFFECT_STORE &&
		    effect->kind != EFFECT_COMPARE && effect->kind != EFFECT_LIMIT)
			found = effect;
	}
	*changes = found || instruction->clobbers >> arch->fp & 1;
	return found;
}

/* Whether `effect` aims the frame pointer at the word under the return address. */
static bool aims_at_record(const struct arch *arch, const struct effect *effect,
			   const struct rule *rule)
{
	/* clang's rows for arm64 lag behind its prologues. */
	if (arch->has_link && rule->ra.kind == VALUE_SAME)
		return effect && effect->kind == EFFECT_SUM && effect->from == arch->sp;
	return effect && effect->kind == EFFECT_SUM && effect->from == arch->sp &&
	       rule->cfa.kind == CFA_SUM && rule->cfa.base == arch->sp &&
	       is_saved_at(&rule->ra, RULE_BASE_CFA, effect->amount - rule->cfa.offset + WORD);
}

/*
 * Rows do not show calls, and Go's, some assembly's and GCC's for arm64 do not show a frame that is
 * there. The first call or change of the frame pointer decides, so only leaves are read to their
 * end.
 */
static void read_code(struct evidence *evidence, struct text *text, const struct row_set *rows,
		      const struct row *row, const struct row *end)
{
	const struct arch *arch = rows->arch;
	struct instruction instruction;

	for (uint64_t at = row->start; row < end; row++) {
		for (at = MAX(at, row->start);
		     at < row_end(row) && text_fetch(text, at, &instruction);
		     at = instruction_end(&instruction)) {
			bool changes;
			const struct effect *effect =
				effect_on_pointer(arch, &instruction, &changes);

			if (changes) {
				evidence->has_frame =
					aims_at_record(arch, effect, row_set_rule(rows, row->rule));
				evidence->saves_pointer = true;
				return;
			}
			evidence->calls |= instruction.flow == FLOW_CALL;
			if (evidence->calls)
				return;
		}
	}
}

static bool is_start_up_section(const struct elf_file *elf, uint64_t address)
{
	const struct elf_section *init = elf_find_section(elf, ".init"),
				 *fini = elf_find_section(elf, ".fini");

	return (init && address - init->address < init->size) ||
	       (fini && address - fini->address < fini->size);
}

enum frame_use frame_use_of(struct text *text, const struct row_set *rows, const struct row *first,
			    size_t count)
{
	struct evidence evidence = { 0 };

	for (const struct row *row = first; row < first + count; row++) {
		const struct rule *rule = row_set_rule(rows, row->rule);

		if (rule->ra.kind == VALUE_UNDEFINED || rule->flags & RULE_SIGNAL)
			return USE_EXEMPT;
		if (rule->cfa.kind != CFA_UNKNOWN)
			read_rule(&evidence, rows->arch, rule);
	}
	if (!evidence.has_rule)
		return USE_UNKNOWN;
	if (!evidence.has_frame && !evidence.saves_pointer_elsewhere)
		read_code(&evidence, text, rows, first, first + count);
	if (evidence.has_frame)
		return USE_KEEPS_FRAME;
	if (evidence.saves_pointer)
		return USE_POINTER_AS_DATA;
	/* No compiler flag reaches these, which come from the C library's start files. */
	if (row_set_rule(rows, first->rule)->source == SOURCE_CODE &&
	    is_start_up_section(text->elf, first->start))
		return USE_EXEMPT;
	return evidence.calls ? USE_CALLS_WITHOUT_FRAME : USE_FRAMELESS_LEAF;
}
