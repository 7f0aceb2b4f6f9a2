/* A file's symbol tables as one plain list. */
#pragma once

#include "elf/file.h"

struct elf_symbol {
	uint64_t address, size;
	const char *name;      /* Never empty, and without "@VERSION". */
	uint8_t type, binding; /* STT_ and STB_ values. */
	bool is_code;	       /* It lies in an executable section, or failing those a segment. */
	bool is_old_version;   /* Kept only for programs that were linked long ago. */
};

/* All zero is an empty list. */
struct elf_symbols {
	VECTOR(struct elf_symbol) list; /* By address. A symbol of two tables is here twice. */
	VECTOR(void *) name_blocks;
};

void elf_symbols_deinit(struct elf_symbols *symbols);

/*
 * Each adds the symbols of one table, if the file has it, and keeps the list sorted. Those that
 * stand for no address in the file are left out: undefined, absolute and thread-local ones, and
 * the names of sections and source files. Several files may add to a list, and need not outlive it.
 * After a failure, the list holds what could be read.
 */
MUST_CHECK struct error *elf_symbols_add_symtab(struct elf_symbols *symbols,
						const struct elf_file *elf);
/* Also where there are no section headers. */
MUST_CHECK struct error *elf_symbols_add_dynsym(struct elf_symbols *symbols,
						const struct elf_file *elf);

/* Puts the list back in order after the caller has added to it. */
MUST_CHECK struct error *elf_symbols_sort(struct elf_symbols *symbols);
