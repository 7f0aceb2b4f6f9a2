#include "rows/cfi/cfi.h"

#include "base/numbers.h"
#include "rows/cfi/locate.h"
#include "rows/cfi/machine.h"
#include "rows/cfi/scan.h"

enum {
	/* Compilers' output has more, so rows are seldom moved; untouched room costs nothing. */
	LEAST_BYTES_A_ROW = 5
};

typedef struct error *locate_function(const struct elf_file *elf, struct located_cfi *cfi);

void function_ranges_deinit(struct function_ranges *functions)
{
	VECTOR_DEINIT(&functions->ranges);
}

static void warn_of_damage(const struct cfi_section *section, const struct cfi_damage *damage,
			   size_t functions, const struct warnings *warnings)
{
	struct error *error;

	if (!damage->problem)
		return;
	error = error_new("%s+%#zx: %s; %zu of %zu functions skipped", cfi_section_name(section),
			  damage->offset, damage->problem, damage->skipped, functions);
	warn_of(warnings, section->elf ? error_prefix(error, "%s", section->elf->name) : error);
}

struct error *cfi_read_section(const struct cfi_section *section, struct row_set *rows,
			       const struct warnings *warnings)
{
	AUTO(cfi_parser) parser = { .section = section };
	AUTO(fde_list) list = { 0 };
	AUTO_PTR(cfi_machine) machine = NULL;
	size_t functions;

	rows->arch = section->arch;
	if (!section->bytes.size)
		return NULL;
	TRY(cfi_scan(&parser, &list));
	functions = list.fdes.count + list.damage.skipped;
	TRY(cfi_machine_create(&parser, rows, &machine));
	TRY(VECTOR_RESERVE(&rows->rows, MIN(section->bytes.size / LEAST_BYTES_A_ROW, ROWS_MAX)));
	VECTOR_EACH(fde, &list.fdes) {
		struct cfi_entry entry;
		const char *problem = cfi_parse_entry(&parser, fde->offset, &entry);

		/* An indirect address is read again, from a file that may be changing. */
		if (!problem && (entry.kind != ENTRY_FDE || entry.start != fde->start))
			problem = "FDE changed while it was read";
		entry.end = fde->start + fde->size;
		if (!problem)
			TRY(cfi_machine_run(machine, &entry, &problem));
		if (problem)
			cfi_damage_add(&list.damage, fde->offset, problem, 1);
	}
	warn_of_damage(section, &list.damage, functions, warnings);
	return NULL;
}

static struct error *read_rows(const struct elf_file *elf, locate_function *locate,
			       struct row_set *rows, const struct warnings *warnings)
{
	AUTO(located_cfi) cfi = { 0 };
	struct error *error;

	TRY(locate(elf, &cfi));
	error = cfi_read_section(&cfi.section, rows, warnings);
	if (error) /* A set at its limits would leave no room for the other sources. */
		row_set_deinit(rows);
	return error_prefix(error, "%s", elf->name);
}

struct error *cfi_read_eh_frame(const struct elf_file *elf, struct row_set *rows,
				const struct warnings *warnings)
{
	return read_rows(elf, cfi_locate_eh_frame, rows, warnings);
}

struct error *cfi_read_debug_frame(const struct elf_file *elf, struct row_set *rows,
				   const struct warnings *warnings)
{
	return read_rows(elf, cfi_locate_debug_frame, rows, warnings);
}

static struct error *add_functions(const struct elf_file *elf, locate_function *locate,
				   struct function_ranges *functions)
{
	AUTO(located_cfi) cfi = { 0 };
	AUTO(cfi_parser) parser = { .section = &cfi.section };
	AUTO(fde_list) list = { 0 };

	TRY(locate(elf, &cfi));
	TRY(cfi_scan(&parser, &list));
	VECTOR_EACH(fde, &list.fdes)
		TRY(VECTOR_PUSH(&functions->ranges,
				(struct function_range){ fde->start, fde->start + fde->size }));
	return NULL;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct function_range *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->end, b->end);
}

static void merge_ranges(struct function_ranges *functions)
{
	size_t kept = 0;

	VECTOR_SORT(&functions->ranges, compare_ranges);
	for (size_t i = 0; i < functions->ranges.count; i++) {
		struct function_range range = functions->ranges.items[i];

		if (i + 1 < functions->ranges.count)
			range.end = MIN(range.end, functions->ranges.items[i + 1].start);
		if (range.start < range.end)
			functions->ranges.items[kept++] = range;
	}
	functions->ranges.count = kept;
}

struct error *cfi_read_functions(const struct elf_file *elf, struct function_ranges *functions)
{
	struct error *error;
	size_t from_eh_frame;

	TRY(add_functions(elf, cfi_locate_eh_frame, functions));
	from_eh_frame = functions->ranges.count;
	error = add_functions(elf, cfi_locate_debug_frame, functions);
	if (functions->ranges.count > from_eh_frame)
		merge_ranges(functions);
	if (!from_eh_frame)
		return error;
	error_destroy(error); /* An unreadable .debug_frame does not cost what .eh_frame gave. */
	return NULL;
}
