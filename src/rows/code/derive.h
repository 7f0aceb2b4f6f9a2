/* Rows from machine code, for what has no unwind data. */
#pragma once

#include "elf/file.h"
#include "rows/rows.h"

/*
 * Makes the empty `rows` the finished rows of the code that the finished `known` does not cover.
 * Code that no path reaches gets no row, and where paths disagree the CFA is CFA_UNKNOWN.
 * The error's code is ENOTSUP for an architecture that has no decoder.
 */
MUST_CHECK struct error *code_derive_rows(const struct elf_file *elf, const struct row_set *known,
					  struct row_set *rows);

/* The rule of an rt_sigreturn trampoline. */
struct rule code_signal_rule(const struct arch *arch);

/* Adds just the outermost row of an entry stub that has none, as ld.so's. This is cheap. */
MUST_CHECK struct error *code_add_entry_stub(const struct elf_file *elf, struct row_set *rows);

/* On arm64, glibc's CFI calls an entry stub outermost only after its first instruction, a bti. */
void code_mend_entry_stub(const struct elf_file *elf, struct row_set *rows);
