/* Finding call frame information in an ELF file, however little of its headers is left. */
#pragma once

#include "rows/cfi/section.h"

/* A section, and the memory that it points into. It is empty if the file has none. */
struct located_cfi {
	struct cfi_section section;
	struct elf_data contents, header;
};

void located_cfi_deinit(struct located_cfi *cfi);

/* Both fill a `cfi` that is all zero. */
MUST_CHECK struct error *cfi_locate_eh_frame(const struct elf_file *elf, struct located_cfi *cfi);
MUST_CHECK struct error *cfi_locate_debug_frame(const struct elf_file *elf,
						struct located_cfi *cfi);
