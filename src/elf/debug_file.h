/* Finding the separate debug file of an ELF file. */
#pragma once

#include "elf/file.h"

struct debug_search {
	/* The root directory that the profiled process saw, tried before our own; or -1. */
	int root_fd;
	/* What an earlier search found, while the mounts under that root were still there. */
	struct elf_file *found;
	/* Where else to look for what DWARF refers to, or NULL. `build_id` is "" for a .dwo. */
	struct elf_file *(*find_elsewhere)(void *context, const char *build_id, const char *path);
	void *context;
};

/* The debug file named by `elf`'s build id or .gnu_debuglink, or NULL. `search` may be NULL. */
struct elf_file *debug_file_find(const struct elf_file *elf, const struct debug_search *search);
/* The same, with a warning for a file that is in the right place but cannot be used. */
struct elf_file *debug_file_find_and_warn(const struct elf_file *elf,
					  const struct debug_search *search,
					  const struct warnings *warnings);

bool debug_file_has_dwarf(const struct elf_file *elf);

/* The file that dwz made of what `debug` shares with others. `*shared` stays NULL without one. */
MUST_CHECK struct error *debug_file_find_shared(const struct elf_file *debug,
						const struct debug_search *search,
						struct elf_file **shared);

/* A path that a profiled file names: a regular ELF file inside the process's root, or NULL. */
struct elf_file *debug_file_open_named(const struct debug_search *search, struct author author,
				       const char *path);

/* What `search->find_elsewhere` gives, or NULL. */
struct elf_file *debug_file_find_elsewhere(const struct debug_search *search, const char *build_id,
					   const char *path);
