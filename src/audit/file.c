#include "audit/file.h"

#include <elf.h>

#include "audit/frames.h"
#include "audit/shadow.h"
#include "base/numbers.h"
#include "rows/cfi/cfi.h"
#include "rows/code/derive.h"
#include "rows/go/go.h"
#include "rows/sframe/sframe.h"
#include "symbols/namer.h"

typedef struct error *read_rows(const struct elf_file *elf, struct row_set *rows,
				const struct warnings *warnings);

static const struct {
	read_rows *read;
	bool may_be_in_debug_file;
} sources[UNWIND_SOURCE_COUNT] = {
	[UNWIND_EH_FRAME] = { cfi_read_eh_frame, false },
	[UNWIND_GO] = { go_read_rows, false },
	[UNWIND_DEBUG_FRAME] = { cfi_read_debug_frame, true },
	[UNWIND_SFRAME] = { sframe_read_rows, false },
};

const char *exclusion_describe(enum exclusion exclusion)
{
	static const char *const texts[EXCLUSION_COUNT] = {
		[EXCLUDED_32_BIT] = "32-bit code, which unspool does not unwind",
		[EXCLUDED_MACHINE] = "code for neither x86-64 nor aarch64",
		[EXCLUDED_UNLINKED] = "an object file that is not yet linked",
		[EXCLUDED_CORE] = "a core dump",
		[EXCLUDED_NO_CODE] = "no code, only data or debug information",
	};

	return texts[exclusion];
}

void file_audit_deinit(struct file_audit *audit)
{
	VECTOR_EACH(function, &audit->functions)
		free(function->name);
	VECTOR_DEINIT(&audit->functions);
	free(TAKE(audit->path));
}

static enum exclusion exclusion_of(const struct elf_file *elf)
{
	if (!elf->arch)
		return elf->is_64_bit ? EXCLUDED_MACHINE : EXCLUDED_32_BIT;
	if (elf->type == ET_REL)
		return EXCLUDED_UNLINKED;
	if (elf->type == ET_CORE)
		return EXCLUDED_CORE;
	/* A debug file can keep the original's segments, but its code sections are empty. */
	VECTOR_EACH(section, &elf->sections)
		if (section->flags & SHF_EXECINSTR && section->size)
			return section->type == SHT_NOBITS ? EXCLUDED_NO_CODE : EXCLUDED_NOT;
	VECTOR_EACH(segment, &elf->segments)
		if (segment->type == PT_LOAD && segment->flags & PF_X && !elf->sections.count)
			return EXCLUDED_NOT;
	return EXCLUDED_NO_CODE;
}

/* Figures for the part that is left would look like figures for the whole. */
static struct error *check_length(const struct elf_file *elf)
{
	VECTOR_EACH(segment, &elf->segments)
		if (segment->type == PT_LOAD && segment->file_size &&
		    !elf_holds(elf, segment->offset, segment->file_size))
			return error_new("%s: damaged ELF file: it ends inside a segment",
					 elf->name);
	return NULL;
}

/* The rows from the first that ends after `address`. */
static const struct row *rows_from(const struct row_set *rows, uint64_t address)
{
	size_t after = VECTOR_UPPER_BOUND(&rows->rows, start, address);

	if (after && row_end(&rows->rows.items[after - 1]) > address)
		after--;
	return after < rows->rows.count ? &rows->rows.items[after] : NULL;
}

static const struct row *next_row(const struct row_set *rows, const struct row *row)
{
	return row + 1 < rows->rows.items + rows->rows.count ? row + 1 : NULL;
}

/* How many bytes of the code have a rule that a walk can use. */
static uint64_t usable_bytes(const struct text *text, const struct row_set *rows)
{
	uint64_t bytes = 0;

	VECTOR_EACH(stretch, &text->stretches)
		for (const struct row *row = rows_from(rows, stretch->start);
		     row && row->start < stretch->end; row = next_row(rows, row)) {
			const struct rule *rule = row_set_rule(rows, row->rule);

			if (rule->cfa.kind != CFA_UNKNOWN || rule->ra.kind == VALUE_UNDEFINED)
				bytes += MIN(row_end(row), stretch->end) -
					 MAX(row->start, stretch->start);
		}
	return bytes;
}

/* Tallies each source alone, and leaves in `known` what they say together. */
static struct error *read_sources(struct tally *tally, const struct text *text,
				  const struct elf_file *debug, const struct warnings *warnings,
				  struct row_set *known)
{
	const struct elf_file *elf = text->elf;

	for (int source = 0; source < UNWIND_SOURCE_COUNT; source++) {
		AUTO(row_set) rows = { .arch = elf->arch };
		AUTO(row_set) more = { .arch = elf->arch };

		warn_of(warnings, sources[source].read(elf, &rows, warnings));
		if (sources[source].may_be_in_debug_file && debug && debug->arch == elf->arch)
			warn_of(warnings, sources[source].read(debug, &more, warnings));
		if (more.rows.count)
			TRY(row_set_fill_gaps(&rows, &more));
		tally->covered[source] = usable_bytes(text, &rows);
		if (!known->rows.count) {
			row_set_deinit(known);
			*known = rows;
			rows = (struct row_set){ 0 };
		} else if (rows.rows.count) {
			TRY(row_set_fill_gaps(known, &rows));
		}
	}
	return NULL;
}

/* Steps over one instruction, or one byte of what is none. */
static uint64_t step(struct text *text, uint64_t address, bool *is_padding)
{
	const uint32_t arm64_nop = 0xd503201f;
	struct instruction instruction;

	if (text->elf->arch == &arch_arm64) {
		struct reader code = reader_of(text_bytes(text, address, 4), "code");
		uint32_t word = reader_u32(&code);

		*is_padding = !word || word == arm64_nop;
		return align_down(address + 4, 4);
	}
	/* An odd run of zeros would otherwise swallow the start of what follows. */
	struct bytes first = text_bytes(text, address, 1);

	*is_padding = first.size && !first.data[0];
	if (*is_padding || !text_fetch(text, address, &instruction))
		return address + 1;
	*is_padding = instruction.is_padding;
	return instruction_end(&instruction);
}

static uint64_t padding_between(struct text *text, uint64_t start, uint64_t end)
{
	uint64_t bytes = 0;

	while (start < end) {
		bool is_padding;
		uint64_t next = step(text, start, &is_padding);

		bytes += is_padding ? MIN(next, end) - start : 0;
		start = next;
	}
	return bytes;
}

/* Filler that has no row. What a function aligns inside itself is part of its code. */
static uint64_t padding_bytes(struct text *text, const struct row_set *rows)
{
	uint64_t bytes = 0;

	VECTOR_EACH(stretch, &text->stretches) {
		uint64_t at = stretch->start;

		for (const struct row *row = rows_from(rows, at); row && row->start < stretch->end;
		     row = next_row(rows, row)) {
			bytes += padding_between(text, at, row->start);
			at = row_end(row);
		}
		bytes += padding_between(text, at, stretch->end);
	}
	return bytes;
}

/* A function's last derived row runs on over the padding behind it, which an FDE would not. */
static void trim_padding(struct text *text, struct row_set *derived)
{
	VECTOR_EACH(row, &derived->rows) {
		const struct row *next = next_row(derived, row);
		uint64_t end = row_end(row);
		bool is_padding;

		if (next && !next->starts_function && next->start == end)
			continue;
		for (uint64_t at = row->start; at < row_end(row);) {
			at = step(text, at, &is_padding);
			end = is_padding ? end : MIN(at, row_end(row));
		}
		row->size = (uint32_t)(end - row->start);
	}
}

static struct error *add_derived(struct text *text, struct row_set *rows)
{
	AUTO(row_set) derived = { .arch = rows->arch };

	TRY(code_derive_rows(text->elf, rows, &derived));
	trim_padding(text, &derived);
	return derived.rows.count ? row_set_fill_gaps(rows, &derived) : NULL;
}

static struct error *judge_functions(struct file_audit *audit, struct text *text,
				     const struct stretch *stretch, const struct row_set *rows)
{
	for (const struct row *row = rows_from(rows, stretch->start);
	     row && row->start < stretch->end;) {
		struct audited_function function = { .address = MAX(row->start, stretch->start) };
		uint32_t source = row_set_rule(rows, row->rule)->source;
		const struct row *first = row;
		size_t count = 0;

		do {
			function.size +=
				MIN(row_end(row), stretch->end) - MAX(row->start, stretch->start);
			count++;
			row = next_row(rows, row);
		} while (row && row->start < stretch->end && !row->starts_function &&
			 row_set_rule(rows, row->rule)->source == source);
		function.use = frame_use_of(text, rows, first, count);
		audit->tally.uses[function.use].functions++;
		audit->tally.uses[function.use].bytes += function.size;
		if (use_breaks_walk(function.use) || function.use == USE_FRAMELESS_LEAF)
			TRY(VECTOR_PUSH(&audit->functions, function));
	}
	return NULL;
}

static int by_harm_and_size(const void *left, const void *right)
{
	const struct audited_function *a = left, *b = right;

	if (use_breaks_walk(a->use) != use_breaks_walk(b->use))
		return use_breaks_walk(a->use) ? -1 : 1;
	return a->size != b->size ? COMPARE(b->size, a->size) : COMPARE(a->address, b->address);
}

static struct error *keep_largest(struct file_audit *audit, size_t most)
{
	__typeof__(audit->functions) kept = { 0 };
	size_t breaking = 0, leaves = 0;
	struct error *error = NULL;

	if (most)
		VECTOR_SORT(&audit->functions, by_harm_and_size);
	VECTOR_EACH(function, &audit->functions)
		if (!error && (use_breaks_walk(function->use) ? breaking++ : leaves++) < most)
			error = VECTOR_PUSH(&kept, *function);
	VECTOR_DEINIT(&audit->functions);
	audit->functions = kept;
	return error;
}

/* One FDE covers a whole PLT, which the name of its first stub would misdescribe. */
static const char *plt_starting_at(const struct elf_file *elf, uint64_t address)
{
	static const char *const names[] = { ".plt", ".plt.got", ".plt.sec", ".iplt" };

	for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
		const struct elf_section *section = elf_find_section(elf, names[i]);

		if (section && section->address == address)
			return names[i];
	}
	return NULL;
}

static struct error *name_functions(struct file_audit *audit, const struct elf_file *elf,
				    const struct debug_search *search,
				    const struct warnings *warnings)
{
	AUTO_PTR(namer) namer = NULL;

	if (!audit->functions.count)
		return NULL;
	TRY(namer_create(elf, search, warnings, &namer));
	VECTOR_EACH(function, &audit->functions) {
		const char *plt = plt_starting_at(elf, function->address);
		struct named_frames named;

		TRY(namer_lookup(namer, function->address, &named));
		function->name = strdup(plt ? plt : named.frames[named.count - 1].name);
		if (!function->name)
			return error_no_memory();
	}
	return NULL;
}

static struct error *measure(struct file_audit *audit, const struct elf_file *elf,
			     const struct debug_search *search, const struct warnings *warnings)
{
	AUTO_PTR(elf_file) debug = debug_file_find(elf, search);
	AUTO(row_set) rows = { .arch = elf->arch };
	AUTO(text) text = { 0 };
	struct tally *tally = &audit->tally;
	uint64_t known;

	TRY(error_prefix(text_init(&text, elf), "%s", elf->name));
	if (!text.size)
		return error_new("%s: damaged ELF file: its code lies outside it", elf->name);
	TRY(read_sources(tally, &text, debug, warnings, &rows));
	known = usable_bytes(&text, &rows);
	TRY(add_derived(&text, &rows));
	tally->derived = usable_bytes(&text, &rows) - known;
	tally->padding = padding_bytes(&text, &rows);
	tally->code = text.size - tally->padding;
	tally->left = tally->code - known;
	VECTOR_EACH(stretch, &text.stretches)
		TRY(judge_functions(audit, &text, stretch, &rows));
	return NULL;
}

struct error *file_audit_init(struct file_audit *audit, const struct elf_file *elf,
			      const struct debug_search *search, size_t most_listed,
			      const struct warnings *warnings)
{
	*audit = (struct file_audit){ .path = strdup(elf->name),
				      .arch = elf->arch,
				      .exclusion = exclusion_of(elf),
				      .has_sections = elf->sections.count };
	if (!audit->path)
		return error_no_memory();
	if (audit->exclusion)
		return NULL;
	TRY(check_length(elf));
	TRY(shadow_read_mark(elf, &audit->allows_shadow_stack));
	TRY(measure(audit, elf, search, warnings));
	TRY(keep_largest(audit, most_listed));
	return name_functions(audit, elf, search, warnings);
}
