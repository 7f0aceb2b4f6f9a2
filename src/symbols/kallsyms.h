/* The running kernel's symbols, with those of its modules and BPF programs. */
#pragma once

#include "elf/symbols.h"

/* Fills the empty `symbols`. It fails, and says what to change, if the addresses are hidden. */
MUST_CHECK struct error *kallsyms_read(const char *path, struct elf_symbols *symbols);

/* The function that holds `address`, or NULL. */
const struct elf_symbol *kallsyms_find(const struct elf_symbols *symbols, uint64_t address);

/* For one of those symbols: "ext4", "bpf" or the like; "" in the kernel proper. */
const char *kallsyms_module(const struct elf_symbol *symbol);
