/* Rows from DWARF call frame information. */
#pragma once

#include "elf/file.h"
#include "rows/cfi/section.h"
#include "rows/rows.h"

struct function_range {
	uint64_t start, end;
};

struct function_ranges {
	VECTOR(struct function_range) ranges; /* Sorted, and none overlaps. */
};

void function_ranges_deinit(struct function_ranges *functions);

/*
 * Makes the empty `rows` the finished rows of the file's .eh_frame; none if it has none.
 * A damaged entry costs its own function alone, and one warning tells of all such in a file.
 */
MUST_CHECK struct error *cfi_read_eh_frame(const struct elf_file *elf, struct row_set *rows,
					   const struct warnings *warnings);

/* The same for .debug_frame. */
MUST_CHECK struct error *cfi_read_debug_frame(const struct elf_file *elf, struct row_set *rows,
					      const struct warnings *warnings);

/* The same for bytes from anywhere. */
MUST_CHECK struct error *cfi_read_section(const struct cfi_section *section, struct row_set *rows,
					  const struct warnings *warnings);

/* The bounds of every FDE in either section, without running their instructions. */
MUST_CHECK struct error *cfi_read_functions(const struct elf_file *elf,
					    struct function_ranges *functions);
