/* What a file's PT_DYNAMIC says of its symbols and relocations. It needs no section headers. */
#pragma once

#include "elf/file.h"

/* Tables are given by address. What the file lacks is 0. */
struct elf_dynamic {
	uint64_t symbols, versions, hash, gnu_hash;
	uint64_t names, names_size;
	uint64_t plt_relocations, plt_relocations_size;
	uint64_t relocations, relocations_size;
	uint64_t relative_count; /* How many of `relocations` come first and name no symbol. */
	uint64_t soname, first_library; /* Offsets in `names`. */
	bool needs_libraries, is_pie;
};

MUST_CHECK struct error *elf_dynamic_read(const struct elf_file *elf, struct elf_dynamic *dynamic);

/* Reads the string at `offset` in the names. On success, `name->data` holds a NUL. */
MUST_CHECK struct error *elf_dynamic_name(const struct elf_file *elf,
					  const struct elf_dynamic *dynamic, uint64_t offset,
					  struct elf_data *name);

/* Nothing records the length of the symbol table, but the hash tables imply it. */
MUST_CHECK struct error *elf_dynamic_symbol_count(const struct elf_file *elf,
						  const struct elf_dynamic *dynamic,
						  uint64_t *count);
