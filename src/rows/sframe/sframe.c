#include "rows/sframe/sframe.h"

#include <errno.h>
#include <inttypes.h>

#include "base/numbers.h"

/* All of a rule that SFrame can vary. Far shorter than a rule, so it is quicker to look up. */
struct brief_rule {
	struct cfa_rule cfa;
	struct value_rule ra, fp;
	uint64_t flags;
};

struct conversion {
	const struct elf_file *elf;
	struct row_set *rows;
	struct intern briefs; /* Numbered as the rules of `rows` are. */
	VECTOR(struct sframe_row) decoded;
	uint64_t rows_left;
	uint64_t functions, skipped;
	struct error *first_damage;
};

static void conversion_deinit(struct conversion *conversion)
{
	intern_deinit(&conversion->briefs);
	VECTOR_DEINIT(&conversion->decoded);
	error_destroy(conversion->first_damage);
}

static struct error *spend(struct conversion *conversion, uint64_t rows)
{
	if (rows > conversion->rows_left)
		return error_new("it takes the rows past the limit for a section of this size");
	conversion->rows_left -= rows;
	return NULL;
}

static struct error *number_rule(struct conversion *conversion, const struct brief_rule *brief,
				 uint32_t *id)
{
	const struct arch *arch = conversion->rows->arch;
	struct rule rule;

	if (intern_find(&conversion->briefs, brief, sizeof *brief, id))
		return NULL;
	rule = (struct rule){ brief->cfa, brief->ra, (uint32_t)brief->flags,
			      .source = SOURCE_SFRAME };
	for (uint32_t saved = arch->callee_saved; saved; saved &= saved - 1)
		rule.registers[__builtin_ctz(saved)].kind = VALUE_UNKNOWN;
	rule.registers[arch->fp] = brief->fp;
	TRY(row_set_number_rule(conversion->rows, &rule, id));
	return intern_add(&conversion->briefs, brief, sizeof *brief, id);
}

/* Gives `row`'s rule to the function's bytes from `from` up to `to`. */
static struct error *add_row(struct conversion *conversion, const struct sframe_function *function,
			     const struct sframe_row *row, uint64_t from, uint64_t to)
{
	struct brief_rule brief = { row->cfa, row->ra, row->fp,
				    function->is_signal ? RULE_SIGNAL : 0 };
	uint32_t id;

	to = MIN(to, function->size);
	if (from >= to)
		return NULL;
	brief.flags |= sframe_signing_flags(function, row);
	TRY(number_rule(conversion, &brief, &id));
	return row_set_append(conversion->rows, function->start + from, (uint32_t)(to - from), id,
			      !from);
}

static struct error *add_block(struct conversion *conversion,
			       const struct sframe_function *function, uint64_t base, uint32_t size)
{
	const struct sframe_row *rows = conversion->decoded.items;
	size_t count = conversion->decoded.count;

	TRY(spend(conversion, count));
	for (size_t i = 0; i < count; i++)
		TRY(add_row(conversion, function, &rows[i], base + rows[i].offset,
			    base + (i + 1 < count ? MIN(rows[i + 1].offset, size) : size)));
	return NULL;
}

/* Lazy-binding stubs push once, and one rule says that for all of them. */
static bool is_lazy_plt(const struct conversion *conversion, const struct sframe_function *function)
{
	const struct sframe_row *rows = conversion->decoded.items;

	return conversion->rows->arch == &arch_x86_64 && conversion->decoded.count == 2 &&
	       function->repeat_size == SFRAME_PLT_ENTRY_SIZE &&
	       function->start % SFRAME_PLT_ENTRY_SIZE == 0 && !rows[0].offset &&
	       rows[1].offset < SFRAME_PLT_ENTRY_SIZE && rows[0].cfa.kind == CFA_SUM &&
	       rows[1].cfa.kind == CFA_SUM && rows[0].cfa.base == rows[1].cfa.base &&
	       rows[1].cfa.offset == rows[0].cfa.offset + 8 &&
	       !memcmp(&rows[0].ra, &rows[1].ra, sizeof rows->ra) &&
	       !memcmp(&rows[0].fp, &rows[1].fp, sizeof rows->fp);
}

static struct error *add_function(struct conversion *conversion,
				  const struct sframe_section *section,
				  struct sframe_function *function)
{
	uint32_t step = function->repeat_size ? function->repeat_size : function->size;

	if (!function->size)
		return NULL;
	if (function->start + function->size < function->start ||
	    (conversion->elf && !sframe_function_is_code(conversion->elf, function)))
		return error_new("its %u bytes are not all in an executable segment",
				 function->size);
	if (!function->row_count) {
		static const struct sframe_row outermost = { .cfa.kind = CFA_UNKNOWN,
							     .ra.kind = VALUE_UNDEFINED };

		/* gas also writes no rows for a signal trampoline, which is no outermost frame. */
		if (section->version < 3 || function->is_signal || function->is_flexible)
			return NULL;
		return add_row(conversion, function, &outermost, 0, function->size);
	}

	TRY(spend(conversion, function->row_count));
	conversion->decoded.count = 0;
	TRY(VECTOR_RESERVE(&conversion->decoded, function->row_count));
	while (conversion->decoded.count < function->row_count)
		TRY(sframe_row_parse(section, function,
				     &conversion->decoded.items[conversion->decoded.count++]));
	if (is_lazy_plt(conversion, function)) {
		struct sframe_row row = conversion->decoded.items[0];

		row.cfa.kind = CFA_PLT;
		row.cfa.addend = (int32_t)conversion->decoded.items[1].offset;
		return add_row(conversion, function, &row, 0, function->size);
	}
	if (function->row_count == 1 && !conversion->decoded.items->offset)
		step = function->size;
	if ((uint64_t)function->size / step * function->row_count > conversion->rows_left)
		return error_new("its block repeats too many times");
	for (uint64_t base = 0; base < function->size; base += step)
		TRY(add_block(conversion, function, base, step));
	return NULL;
}

static struct error *add_section(struct conversion *conversion,
				 const struct sframe_section *section)
{
	conversion->functions += section->function_count;
	for (uint32_t i = 0; i < section->function_count; i++) {
		size_t row_count = conversion->rows->rows.count;
		struct sframe_function function;
		struct error *error = sframe_function_parse(section, i, &function);

		if (!error)
			error = add_function(conversion, section, &function);
		if (!error)
			continue;
		conversion->rows->rows.count = row_count;
		if (error->code == ENOMEM || error->code == E2BIG)
			return error;
		if (conversion->skipped++)
			error_destroy(error);
		else
			conversion->first_damage = error_prefix(
				error, "the SFrame function at %#" PRIx64, function.start);
	}
	return NULL;
}

struct error *sframe_read_located(const struct elf_file *elf, const struct located_sframe *sframe,
				  struct row_set *rows, const struct warnings *warnings)
{
	AUTO(conversion) conversion = { .elf = elf, .rows = rows };
	struct error *error = NULL;

	if (!sframe->sections.count)
		return NULL;
	rows->arch = sframe->sections.items[0].arch;
	/* Each row is counted once as it is read, and once as it is added. */
	conversion.rows_left = 2 * sframe_row_limit(sframe->contents.size);
	for (size_t i = 0; i < sframe->sections.count && !error; i++)
		error = add_section(&conversion, &sframe->sections.items[i]);
	if (error) {
		rows->rows.count = 0;
		return error;
	}
	if (conversion.skipped)
		warn_of(warnings, error_new("%s%s%s; %" PRIu64 " of %" PRIu64 " functions skipped",
					    elf ? elf->name : "", elf ? ": " : "",
					    conversion.first_damage->message, conversion.skipped,
					    conversion.functions));
	return row_set_finish(rows);
}

struct error *sframe_read_bytes(struct bytes bytes, uint64_t address, struct row_set *rows,
				const struct warnings *warnings)
{
	struct sframe_section section;
	struct located_sframe sframe = { .contents.size = bytes.size,
					 .sections = { &section, 1, 1 } };

	TRY(sframe_section_parse(bytes, address, &section));
	return sframe_read_located(NULL, &sframe, rows, warnings);
}

struct error *sframe_read_rows(const struct elf_file *elf, struct row_set *rows,
			       const struct warnings *warnings)
{
	AUTO(located_sframe) sframe = { 0 };
	struct error *error = error_prefix(sframe_locate(elf, &sframe), "%s", elf->name);

	rows->arch = elf->arch;
	if (!sframe.sections.count)
		return error;
	warn_of(warnings, error);
	return error_prefix(sframe_read_located(elf, &sframe, rows, warnings), "%s", elf->name);
}
