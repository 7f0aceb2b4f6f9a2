/* Rows from SFrame, versions 1 to 3. */
#pragma once

#include "rows/rows.h"
#include "rows/sframe/locate.h"

/*
 * Makes the empty `rows` the finished rows of the file's SFrame; none if it has none. A damaged
 * entry costs its own function alone, and one warning tells of all such in a file.
 *
 * SFrame tells only of the frame pointer, so the other callee-saved registers are VALUE_UNKNOWN.
 */
MUST_CHECK struct error *sframe_read_rows(const struct elf_file *elf, struct row_set *rows,
					  const struct warnings *warnings);

/* The same for a section that loads at `address`. Sets the rows' architecture. */
MUST_CHECK struct error *sframe_read_bytes(struct bytes bytes, uint64_t address,
					   struct row_set *rows, const struct warnings *warnings);

/* The same for what has been located in `elf`, which may be NULL. */
MUST_CHECK struct error *sframe_read_located(const struct elf_file *elf,
					     const struct located_sframe *sframe,
					     struct row_set *rows, const struct warnings *warnings);
