/* Finding the separate debug file of an ELF file. */
#pragma once

#include "elf/file.h"

struct debug_search {
	/* The root directory that the profiled process saw, tried before our own; or -1. */
	int root_fd;
	/* What an earlier search found, while the mounts under that root were still there. */
	struct elf_file *found;
};

/* The debug file that the build id or .gnu_debuglink of `elf` names, or NULL. So may `search` be.
 */
struct elf_file *debug_file_find(const struct elf_file *elf, const struct debug_search *search);
/* The same, with a warning for a file that is in the right place but cannot be used. */
struct elf_file *debug_file_find_and_warn(const struct elf_file *elf,
					  const struct debug_search *search,
					  const struct warnings *warnings);
