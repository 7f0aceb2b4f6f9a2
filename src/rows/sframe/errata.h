/* What binutils is known to write wrongly, and can be told without .eh_frame. */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

/* Removes those of the file's finished SFrame `rows`, so that another source can fill the gaps. */
void sframe_drop_known_errors(const struct elf_file *elf, struct row_set *rows);
