#include "rows/gather.h"

#include "rows/arm64_errata.h"
#include "rows/cfi/cfi.h"
#include "rows/code/derive.h"
#include "rows/code/eh_return.h"
#include "rows/go/go.h"
#include "rows/sframe/errata.h"
#include "rows/sframe/sframe.h"

static struct error *add_debug_frame(const struct elf_file *elf, const struct warnings *warnings,
				     struct row_set *rows)
{
	AUTO(row_set) more = { .arch = elf->arch };

	TRY(cfi_read_debug_frame(elf, &more, warnings));
	return more.rows.count ? row_set_fill_gaps(rows, &more) : NULL;
}

struct error *rows_add_go(const struct elf_file *elf, const struct warnings *warnings,
			  struct row_set *rows)
{
	AUTO(row_set) more = { .arch = elf->arch };

	TRY(go_read_rows(elf, &more, warnings));
	return row_set_fill_gaps(rows, &more);
}

/* CFI comes first: it knows every register, and toolchains get it wrong less often. */
static struct error *add_sframe(const struct elf_file *elf, const struct warnings *warnings,
				struct row_set *rows)
{
	AUTO(row_set) more = { .arch = elf->arch };

	TRY(sframe_read_rows(elf, &more, warnings));
	sframe_drop_known_errors(elf, &more);
	return row_set_fill_gaps(rows, &more);
}

static void read_cfi(const struct elf_file *elf, const struct debug_search *search,
		     const struct warnings *warnings, struct row_set *rows)
{
	AUTO_PTR(elf_file) debug = debug_file_find(elf, search);

	rows->arch = elf->arch;
	warn_of(warnings, cfi_read_eh_frame(elf, rows, warnings));
	warn_of(warnings, rows_add_go(elf, warnings, rows));
	warn_of(warnings, add_debug_frame(elf, warnings, rows));
	if (debug && debug->arch == elf->arch)
		warn_of(warnings, add_debug_frame(debug, warnings, rows));
}

struct error *rows_gather_cfi(const struct elf_file *elf, const struct debug_search *search,
			      const struct warnings *warnings, struct row_set *rows)
{
	read_cfi(elf, search, warnings, rows);
	return code_add_entry_stub(elf, rows);
}

struct error *rows_gather(const struct elf_file *elf, const struct debug_search *search,
			  const struct warnings *warnings, struct row_set *rows)
{
	read_cfi(elf, search, warnings, rows);
	warn_of(warnings, add_sframe(elf, warnings, rows));
	warn_of(warnings, code_mend_eh_returns(elf, rows));
	warn_of(warnings, arm64_mend_rows(elf, rows));
	code_mend_entry_stub(elf, rows);
	return code_add_entry_stub(elf, rows);
}

struct error *rows_add_derived(const struct elf_file *elf, struct row_set *rows)
{
	AUTO(row_set) derived = { .arch = elf->arch };

	TRY(code_derive_rows(elf, rows, &derived));
	return row_set_fill_gaps(rows, &derived);
}

struct error *rows_derived_functions(const struct row_set *rows, struct function_ranges *functions)
{
	bool is_inside = false;

	functions->ranges.count = 0;
	VECTOR_EACH(row, &rows->rows) {
		if (row_set_rule(rows, row->rule)->source != SOURCE_CODE) {
			is_inside = false;
		} else if (is_inside && !row->starts_function) {
			functions->ranges.items[functions->ranges.count - 1].end = row_end(row);
		} else {
			TRY(VECTOR_PUSH(&functions->ranges,
					(struct function_range){ row->start, row_end(row) }));
			is_inside = true;
		}
	}
	return NULL;
}
