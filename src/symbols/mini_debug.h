/* MiniDebugInfo: an ELF file of local symbols, which Fedora and RHEL pack into stripped files. */
#pragma once

#include "elf/symbols.h"

/* Adds the symbols in the .gnu_debugdata of `elf`, if it has that section. */
MUST_CHECK struct error *mini_debug_add_symbols(struct elf_symbols *symbols,
						const struct elf_file *elf);
