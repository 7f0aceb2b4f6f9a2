/* The rows of a file, from every source that it has. */
#pragma once

#include "elf/debug_file.h"
#include "rows/rows.h"

/* Makes the empty `rows` the finished rows. A damaged source is a warning. */
MUST_CHECK struct error *rows_gather(const struct elf_file *elf, const struct debug_search *search,
				     const struct warnings *warnings, struct row_set *rows);
