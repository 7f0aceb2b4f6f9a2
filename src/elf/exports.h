/*
 * Looking up one dynamic symbol by its hash, as the dynamic linker does. It takes a few small
 * reads.
 */
#pragma once

#include "elf/file.h"

struct elf_export {
	uint64_t address, size;
};

/* False if the 64-bit file does not define it, or is too damaged to say. */
bool elf_find_export(const struct elf_file *elf, const char *name, struct elf_export *symbol);
