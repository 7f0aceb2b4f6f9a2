/*
 * Compilers leave the frame pointer's rule in force after they have restored it. Our walker can
 * tell from the registers' values. A reader of SFrame cannot, so the rows are put right first.
 */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

/* Changes the finished `rows` only where the file's x86-64 instructions bear it out. */
MUST_CHECK struct error *sframe_mend_rows(const struct elf_file *elf, struct row_set *rows);
