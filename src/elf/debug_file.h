/* Finding the separate debug file of an ELF file. */
#pragma once

#include "elf/file.h"

struct debug_search {
	/* The root directory that the profiled process saw, tried before our own; or -1. */
	int root_fd;
};

/* The debug file whose build id is that of `elf`, or NULL. `search` may be NULL. */
struct elf_file *debug_file_find(const struct elf_file *elf, const struct debug_search *search);
/* The same, with a warning for a file that is in the right place but cannot be used. */
struct elf_file *debug_file_find_and_warn(const struct elf_file *elf,
					  const struct debug_search *search,
					  const struct warnings *warnings);
