/* Rows from Go's PC table, for x86-64. They count as CFI: the compiler wrote both. */
#pragma once

#include "elf/file.h"
#include "rows/go/table.h"
#include "rows/rows.h"

/* Makes the empty `rows` the finished rows. There are none for a file without Go. */
MUST_CHECK struct error *go_read_rows(const struct elf_file *elf, struct row_set *rows,
				      const struct warnings *warnings);

/* The same from bytes. `text` is the code at `table->text`. Damaged functions are one warning. */
MUST_CHECK struct error *go_rows_of_table(const struct go_table *table, struct bytes text,
					  const char *file_name, struct row_set *rows,
					  const struct warnings *warnings);
