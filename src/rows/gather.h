/* The rows of a file, from the unwind data that it has. */
#pragma once

#include "elf/debug_file.h"
#include "rows/cfi/cfi.h"
#include "rows/rows.h"

/* Makes the empty `rows` the finished rows. A damaged source is a warning. */
MUST_CHECK struct error *rows_gather(const struct elf_file *elf, const struct debug_search *search,
				     const struct warnings *warnings, struct row_set *rows);

/* The same without SFrame. */
MUST_CHECK struct error *rows_gather_cfi(const struct elf_file *elf,
					 const struct debug_search *search,
					 const struct warnings *warnings, struct row_set *rows);

/* Fills gaps from Go's PC table. Go's .debug_frame must come after: it ignores stack switches. */
MUST_CHECK struct error *rows_add_go(const struct elf_file *elf, const struct warnings *warnings,
				     struct row_set *rows);

/* Fills the gaps in the finished `rows` from the machine code, which takes far longer. */
MUST_CHECK struct error *rows_add_derived(const struct elf_file *elf, struct row_set *rows);

/* Replaces `functions` with those that the derived ones among the finished `rows` make up. */
MUST_CHECK struct error *rows_derived_functions(const struct row_set *rows,
						struct function_ranges *functions);
