/*
 * Finding the files behind a saved profile's mappings. Only a build id makes a file the right one.
 */
#pragma once

#include "elf/file.h"
#include "profile/profile.h"
#include "symbols/debuginfod.h"

/* Set the first four fields, any of which may be zero, and zero the rest. */
struct debug_store {
	/* Each a build-id tree, a folder of binaries or debug files, or a sysroot. */
	const char *const *directories;
	size_t directory_count;
	struct debuginfod *server; /* Asked last, and destroyed with the store. */
	const struct warnings *warnings;
	bool is_listed;
	struct intern listed; /* The ELF files right in the directories: build id, NUL, path. */
};

void debug_store_deinit(struct debug_store *store);

/*
 * The file that holds the machine code of `mapping`: the one at its path, or else one in the store.
 * The error says why there is none.
 */
MUST_CHECK struct error *debug_store_find_code(struct debug_store *store,
					       const struct profile *profile,
					       const struct profile_mapping *mapping,
					       struct elf_file **elf);

/* The file with DWARF for the code at `path`, or failing that one with symbols, or NULL. */
struct elf_file *debug_store_find_debug(struct debug_store *store, const char *build_id,
					const char *path);

/* For `debug_search.find_elsewhere`, with a store as the context. */
struct elf_file *debug_store_find_referred(void *store, const char *build_id, const char *path);
