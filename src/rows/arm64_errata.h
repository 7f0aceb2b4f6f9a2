/* Where the CFI of glibc and libgcc for arm64 would give a caller that is not there. */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

/* Corrects the finished `rows`. A file of another architecture is left as it is. */
MUST_CHECK struct error *arm64_mend_rows(const struct elf_file *elf, struct row_set *rows);
