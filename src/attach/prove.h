/* Reads a converted file back, and compares it with the original, knowing nothing of its layout. */
#pragma once

#include "attach/headers.h"

/*
 * Fails unless the new headers are sound, every section has its old contents, what locates a moved
 * section has followed it, and every other loaded byte is at its old address.
 */
MUST_CHECK struct error *prove_same_program(const struct elf_file *original,
					    const struct headers *old,
					    const struct elf_file *converted);
