#include "rows/code/trace_rows.h"

#include "base/numbers.h"
#include "rows/code/frame_rule.h"

enum {
	LONGEST_RUN_OF_CASES = 32 << 10
};

struct writer {
	struct derivation *derivation;
	struct text *text;
	const struct arch *arch;
	enum trace_basis basis;
	bool relies_on_fp;
	uint32_t last_rule; /* That add_rows() used. The next is often the same. */
	size_t dispatch_count;
	uint64_t dispatch_rule;
};

static struct error *add_rows(struct writer *writer, struct row_set *rows,
			      struct trace_block *block, bool starts_function)
{
	unsigned done = writer->basis == TRACE_DISPUTE ? MARK_DONE | MARK_DISPUTED : MARK_DONE;
	bool is_stale = true;
	uint64_t address = block->address;
	struct instruction instruction;
	struct rule rule;
	uint32_t number = writer->last_rule;

	block->frame.relies_on_fp |= writer->relies_on_fp;
	while (text_fetch(writer->text, address, &instruction)) {
		bool is_last = !instruction_falls_through(&instruction) ||
			       text_marks(writer->text, address) & MARK_STOPS;
		uint64_t end = instruction_end(&instruction);

		if (is_stale) {
			frame_to_rule(&block->frame, writer->arch, &rule);
			if (number >= intern_count(&rows->rules) ||
			    memcmp(&rule, row_set_rule(rows, number), sizeof rule) != 0)
				TRY(intern_add(&rows->rules, &rule, sizeof rule, &number));
			writer->last_rule = number;
		}
		if (instruction.flow == FLOW_JUMP && instruction.is_indirect &&
		    !frame_is_at_top(&block->frame, writer->arch))
			writer->dispatch_rule =
				!writer->dispatch_count++ || writer->dispatch_rule == number
					? number
					: NO_ONE_RULE;
		if (address == block->address && writer->basis != TRACE_DISPUTE) {
			struct map_entry *entry;

			TRY(map_enter(&writer->derivation->rule_at, address, &entry));
			entry->number = number;
		}
		/* Padding never runs, and to cover it makes for fewer rows. */
		if (is_last)
			end = text_skip_padding(writer->text, end,
						MARK_HEAD | MARK_ENTRY | MARK_DONE);
		TRY(row_set_append(rows, address, (uint32_t)(end - address), number,
				   starts_function && address == block->address));
		text_mark(writer->text, address, end - address, done);
		is_stale = frame_run(&block->frame, writer->arch, &instruction);
		if (instruction.flow == FLOW_BRANCH)
			is_stale |=
				frame_take_branch(&block->frame, writer->arch, &instruction, false);
		if (is_last || trace_ends_block(writer->text, writer->basis, address = end))
			break;
	}
	return NULL;
}

static int by_address(const void *left, const void *right)
{
	return COMPARE(((const struct trace_block *)left)->address,
		       ((const struct trace_block *)right)->address);
}

/* Whether another function lies between two blocks, or well might. */
static bool are_apart(const struct writer *writer, uint64_t low, uint64_t high, uint64_t limit)
{
	return high - low > limit ||
	       text_find(writer->text, low + 1, high + 1, MARK_ENTRY, 0) <= high;
}

/* Notes the holes in the part of the trace that begins at `start`. */
static struct error *note_cases(struct writer *writer, uint64_t start)
{
	struct derivation *derivation = writer->derivation;
	uint64_t end = start;

	VECTOR_EACH(block, &derivation->blocks) {
		if (block->address <= start)
			continue;
		if (are_apart(writer, end, block->address, LONGEST_RUN_OF_CASES))
			break;
		end = block->address;
	}
	derivation->budget -= MIN(derivation->budget, (end - start) / 8);
	for (uint64_t at = start;
	     derivation->budget &&
	     (at = text_find(writer->text, at, end, MARK_START, MARK_DONE)) < end;
	     at++) {
		size_t count = derivation->cases.count;
		struct map_entry *entry;

		derivation->budget--;
		TRY(map_enter(&derivation->cases, at, &entry));
		entry->number =
			derivation->cases.count > count || entry->number == writer->dispatch_rule
				? writer->dispatch_rule
				: NO_ONE_RULE;
	}
	return NULL;
}

/* A cold part counts as a function, as it has an FDE of its own. So does a tail call's target. */
static bool starts_part(const struct writer *writer, const struct trace_block *block,
			uint64_t start)
{
	if (writer->basis == TRACE_DISPUTE || block->address == start)
		return text_marks(writer->text, block->address) & MARK_ENTRY;
	if (block == writer->derivation->blocks.items)
		return are_apart(writer, block->address, start, TRACE_NEARBY);
	return are_apart(writer, block[-1].address, block->address, LONGEST_RUN_OF_CASES);
}

struct error *trace_add_rows(struct derivation *derivation, enum trace_basis basis, uint64_t start,
			     bool relies_on_fp, bool has_dispatcher)
{
	struct text *text = &derivation->survey->text;
	struct writer writer = { derivation, text, text->elf->arch, basis,
				 .relies_on_fp = relies_on_fp };
	struct row_set *rows = basis == TRACE_DISPUTE ? &derivation->disputed : derivation->rows;

	if (basis == TRACE_GUESS)
		text_mark(text, start, 1, MARK_ENTRY);
	VECTOR_SORT(&derivation->blocks, by_address);
	VECTOR_EACH(block, &derivation->blocks)
		TRY(add_rows(&writer, rows, block, starts_part(&writer, block, start)));
	if (has_dispatcher && writer.dispatch_count && basis != TRACE_DISPUTE)
		TRY(note_cases(&writer, start));
	return NULL;
}
