/*
 * libgcc's unwinder resumes at a handler by writing the handler's registers and return address over
 * those saved in its own frame, and then returning. Its CFI does not say so, and for those few
 * hundred instructions gives a caller that is not there.
 */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

/* Corrects the finished `rows` of such functions, if there are any. */
MUST_CHECK struct error *code_mend_eh_returns(const struct elf_file *elf, struct row_set *rows);

/* Whether the function at `address` only returns. */
bool code_does_nothing(const struct elf_file *elf, uint64_t address);
