#include "rows/code/derive.h"

#include <elf.h>
#include <errno.h>

#include "arch/idioms.h"
#include "base/numbers.h"
#include "elf/dynamic.h"
#include "rows/code/frame_rule.h"
#include "rows/code/trace.h"

enum {
	LONGEST_ENTRY_STUB = 128,
	LONGEST_LAST_ROW = 4096,
	ORPHAN_PASSES = 4,
	/* Bounds the time that a crafted file can take. Real code needs under 2 for each byte. */
	STEPS_A_BYTE = 16,
	LEAST_STEPS = 1 << 20,
};

static bool is_waiting(const struct text *text, uint64_t address, unsigned mark)
{
	return (text_marks(text, address) & (mark | MARK_OPEN | MARK_DONE)) == (mark | MARK_OPEN);
}

struct rule code_signal_rule(const struct arch *arch)
{
	struct rule rule = {
		.cfa = { CFA_LOAD, arch->sp, .offset = idiom_signal_slot(arch, arch->sp) },
		.ra = { VALUE_LOAD, arch->sp,
			.offset = idiom_signal_slot(arch, arch->register_count) },
		.flags = RULE_SIGNAL,
		.source = SOURCE_CODE,
	};

	for (unsigned number = 0; number < arch->register_count; number++)
		rule.registers[number] =
			(struct value_rule){ VALUE_LOAD, arch->sp,
					     .offset = idiom_signal_slot(arch, number) };
	return rule;
}

static struct error *add_trampoline(struct derivation *derivation, uint64_t address)
{
	struct text *text = &derivation->survey->text;
	size_t size =
		idiom_signal_trampoline(text->elf->arch, text_bytes(text, address, LONGEST_IDIOM));
	uint64_t start = address;
	struct instruction before;
	struct rule rule;

	if (!size)
		return NULL;
	/* The handler's return address is looked up one byte earlier, unless that byte runs. */
	if (is_waiting(text, address - 1, 0) &&
	    !(text_marks(text, address - 1) & MARK_START &&
	      text_fetch(text, address - 1, &before) && !before.is_padding))
		start--;
	rule = code_signal_rule(text->elf->arch);
	text_mark(text, start, address + size - start, MARK_DONE);
	/* It also overrules the row of an instruction whose last byte it has taken. */
	return row_set_add(&derivation->disputed, start, address + size, &rule, true);
}

/* A library's entry address is often just the start of its text. */
static bool has_real_entry(const struct elf_file *elf)
{
	AUTO(elf_data) code = { 0 };
	struct elf_dynamic dynamic = { 0 };

	if (!elf_segment_at(elf, elf->entry))
		return false;
	error_destroy(elf_read_address(elf, elf->entry, LONGEST_IDIOM, &code));
	error_destroy(elf_dynamic_read(elf, &dynamic));
	return elf->type == ET_EXEC || dynamic.is_pie ||
	       idiom_is_entry_stub(elf->arch, elf_data_bytes(&code));
}

static struct error *trace_entry_point(struct derivation *derivation)
{
	struct text *text = &derivation->survey->text;
	struct frame frame;

	if (!is_waiting(text, text->elf->entry, 0) || !has_real_entry(text->elf))
		return NULL;
	frame_at_origin(&frame, text->elf->arch);
	frame.is_outermost = true;
	text_mark(text, text->elf->entry, 1, MARK_ENTRY);
	return trace(derivation, text->elf->entry, &frame, TRACE_CERTAIN);
}

/* CFI can stop in the middle of a function, as glibc's does before the system call in clone. */
static struct error *trace_continuation(struct derivation *derivation, uint64_t start)
{
	struct survey *survey = derivation->survey;
	const struct arch *arch = survey->text.elf->arch;
	const struct row *row = row_set_find(survey->known, start - 1);
	struct instruction instruction;
	struct frame frame;

	if (!row || row->size > LONGEST_LAST_ROW || !is_waiting(&survey->text, start, MARK_START) ||
	    text_marks(&survey->text, start) & MARK_ENTRY ||
	    text_skip_padding(&survey->text, start, 0) != start ||
	    !frame_of_rule(&frame, arch, row_set_rule(survey->known, row->rule)))
		return NULL;
	for (uint64_t at = row->start; at < start; at = instruction_end(&instruction)) {
		if (!text_fetch(&survey->text, at, &instruction))
			return NULL;
		frame_run(&frame, arch, &instruction);
		if (instruction_end(&instruction) == start && instruction.flow != FLOW_CALL &&
		    instruction_falls_through(&instruction) && !instruction.is_padding)
			return trace(derivation, start, &frame, TRACE_CERTAIN);
	}
	return NULL;
}

static struct error *trace_functions(struct derivation *derivation, struct gap gap)
{
	struct text *text = &derivation->survey->text;
	struct frame frame;

	frame_at_entry(&frame, text->elf->arch);
	for (uint64_t at = gap.start;
	     (at = text_find(text, at, gap.end, MARK_START | MARK_ENTRY, MARK_DONE)) < gap.end;
	     at++)
		TRY(trace(derivation, at, &frame, TRACE_CERTAIN));
	return NULL;
}

/* Code that nothing known leads to: a function called by pointer, a case, a landing pad. */
static struct error *trace_orphan(struct derivation *derivation, uint64_t address)
{
	struct text *text = &derivation->survey->text;
	struct rule rule, entry = rule_at_entry(text->elf->arch);
	struct frame frame;

	if (!derivation_look_ahead(derivation, address, &rule))
		return NULL;
	/* With no frame yet nothing is saved, even if the look ahead lost track of a register. */
	if (rule.ra.kind == VALUE_SAME && !memcmp(&rule.cfa, &entry.cfa, sizeof rule.cfa))
		memset(rule.registers, 0, sizeof rule.registers);
	if (!frame_of_rule(&frame, text->elf->arch, &rule))
		return NULL;
	if (!memcmp(&rule, &entry, sizeof rule) && !(text_marks(text, address) & MARK_HEAD) &&
	    !map_find(&derivation->cases, address))
		text_mark(text, address, 1, MARK_ENTRY);
	return trace(derivation, address, &frame, TRACE_CERTAIN);
}

/* What never returns, or leaves by an indirect jump, gives a look ahead nothing to go on. */
static struct error *trace_guess(struct derivation *derivation, uint64_t address)
{
	const struct map_entry *amid = map_find(&derivation->cases, address);
	struct instruction first;
	struct frame frame;

	if (!text_fetch(&derivation->survey->text, address, &first) || first.flow == FLOW_STOP)
		return NULL;
	if (amid)
		return amid->number != NO_ONE_RULE &&
				       frame_of_rule(&frame, derivation->rows->arch,
						     row_set_rule(derivation->rows,
								  (uint32_t)amid->number))
			       ? trace(derivation, address, &frame, TRACE_CASE)
			       : NULL;
	if (text_marks(&derivation->survey->text, address) & MARK_HEAD)
		return NULL;
	frame_at_entry(&frame, derivation->survey->text.elf->arch);
	return trace(derivation, address, &frame, TRACE_GUESS);
}

typedef struct error *(*visitor)(struct derivation *derivation, uint64_t address);

/* Visits the instructions without a row that the one before does not lead to. */
static struct error *visit_orphans(struct derivation *derivation, visitor visit)
{
	struct text *text = &derivation->survey->text;

	VECTOR_EACH(gap, &derivation->survey->gaps.list) {
		uint64_t led_to = 0;

		for (uint64_t at = gap->start;
		     (at = text_find(text, at, gap->end, MARK_START, MARK_DONE)) < gap->end; at++) {
			struct instruction instruction;

			if (!text_fetch(text, at, &instruction) || instruction.is_padding)
				continue;
			if (at != led_to)
				TRY(visit(derivation, at));
			if (instruction_falls_through(&instruction) &&
			    !(text_marks(text, at) & (MARK_STOPS | MARK_DONE)))
				led_to = instruction_end(&instruction);
		}
	}
	return NULL;
}

static struct error *trace_all(struct derivation *derivation)
{
	size_t before = SIZE_MAX;

	VECTOR_EACH(address, &derivation->survey->before_system_calls)
		TRY(add_trampoline(derivation, *address));
	TRY(trace_entry_point(derivation));
	VECTOR_EACH(gap, &derivation->survey->gaps.list)
		TRY(trace_continuation(derivation, gap->start));
	VECTOR_EACH(gap, &derivation->survey->gaps.list)
		TRY(trace_functions(derivation, *gap));
	for (int pass = 0; pass < ORPHAN_PASSES && before != derivation->rows->rows.count; pass++) {
		before = derivation->rows->rows.count;
		TRY(visit_orphans(derivation, trace_orphan));
	}
	TRY(visit_orphans(derivation, trace_guess));
	return visit_orphans(derivation, trace_orphan);
}

struct error *code_derive_rows(const struct elf_file *elf, const struct row_set *known,
			       struct row_set *rows)
{
	AUTO(survey) survey = { 0 };
	AUTO(row_set) traced = { .arch = elf->arch };
	AUTO(derivation) derivation = { &survey, &traced, .disputed.arch = elf->arch,
					.budget = LEAST_STEPS };

	if (!elf->arch)
		return error_with_code(ENOTSUP, "%s: only x86-64 and aarch64 code can be analysed",
				       elf->name);
	TRY(error_prefix(survey_init(&survey, elf, known), "%s", elf->name));
	VECTOR_EACH(gap, &survey.gaps.list)
		derivation.budget += STEPS_A_BYTE * (gap->end - gap->start);
	TRY(trace_all(&derivation));
	TRY(row_set_finish(&traced));
	TRY(row_set_finish(&derivation.disputed));
	rows->arch = elf->arch;
	TRY(row_set_fill_gaps(rows, &derivation.disputed));
	return row_set_fill_gaps(rows, &traced);
}

struct error *code_add_entry_stub(const struct elf_file *elf, struct row_set *rows)
{
	const struct rule outermost = { .ra.kind = VALUE_UNDEFINED, .source = SOURCE_CODE };
	size_t next = VECTOR_UPPER_BOUND(&rows->rows, start, elf->entry);
	AUTO(row_set) stub = { .arch = elf->arch };
	AUTO(elf_data) code = { 0 };
	struct instruction instruction = { .flow = FLOW_NEXT };
	uint64_t size = 0;

	if (!elf->arch || row_set_find(rows, elf->entry) || next == rows->rows.count ||
	    rows->rows.items[next].start - elf->entry > LONGEST_ENTRY_STUB || !has_real_entry(elf))
		return NULL;
	TRY(elf_read_address(elf, elf->entry, rows->rows.items[next].start - elf->entry, &code));
	while (instruction_falls_through(&instruction) &&
	       instruction_decode(elf->arch, (struct bytes){ code.data + size, code.size - size },
				  elf->entry + size, &instruction)) {
		size += instruction.length;
		/* A call of the code just beyond means that the stub is over, and is not alone. */
		if (instruction.flow == FLOW_CALL && instruction.target - elf->entry < code.size)
			break;
	}
	TRY(row_set_add(&stub, elf->entry, elf->entry + size, &outermost, true));
	TRY(row_set_finish(&stub));
	return row_set_fill_gaps(rows, &stub);
}

void code_mend_entry_stub(const struct elf_file *elf, struct row_set *rows)
{
	size_t next = VECTOR_UPPER_BOUND(&rows->rows, start, elf->entry);
	struct row *second;

	if (elf->arch != &arch_arm64 || !next || next == rows->rows.count)
		return;
	second = &rows->rows.items[next];
	if (second[-1].start == elf->entry && !second->starts_function &&
	    second->start - elf->entry == elf->arch->instruction_alignment &&
	    row_set_rule(rows, second->rule)->ra.kind == VALUE_UNDEFINED)
		second[-1].rule = second->rule;
}
