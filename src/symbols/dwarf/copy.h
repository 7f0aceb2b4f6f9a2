/*
 * libdw, on a private copy of the sections that name code. It never sees the file itself, so it
 * maps nothing that could shrink, and the copy lacks the links that it would follow on its own.
 */
#pragma once

#include <elfutils/libdw.h>

#include "elf/file.h"

/* All zero is closed. */
struct dwarf_copy {
	Dwarf *dwarf;
	Elf *elf;
	uint8_t *image;
	size_t size;
};

/* With `is_split`, the sections whose names end in ".dwo". */
MUST_CHECK struct error *dwarf_copy_open(struct dwarf_copy *copy, const struct elf_file *file,
					 bool is_split);
void dwarf_copy_deinit(struct dwarf_copy *copy);

/* The bytes that a copy of `file` would hold. */
uint64_t dwarf_copy_size(const struct elf_file *file);

/* Empty if there is no such section. */
struct bytes dwarf_copy_section(const struct dwarf_copy *copy, const char *name);
