/* One open ELF file and its table, shared by every process that maps it or a twin of it. */
#pragma once

#include "base/map.h"
#include "elf/debug_file.h"
#include "process/identity.h"
#include "rows/cfi/cfi.h"
#include "table/table.h"

struct image_key {
	uint64_t size, modified, hash, owner;
	uint64_t device, inode; /* Zero where there is a build id. */
	char build_id[2 * ELF_BUILD_ID_MAX + 8];
};

struct image {
	struct elf_file *elf;
	struct file_version version;
	struct image_key key;
	struct debug_search search;
	/* If `elf` reads a private copy: the file itself, lest its inode be reused. Or -1. */
	int original_fd;
	struct table table; /* Empty until a walk needs it, and after eviction. */
	bool table_failed;
	bool derives_rows;			   /* Its tables, from now on, cover its gaps. */
	struct function_ranges derived_functions;  /* Of that code, kept for the namer. */
	uint64_t unanalysed_start, unanalysed_end; /* Addresses that a runtime walks by itself. */
	size_t users;
	uint64_t last_used;
	/* For the owner of the set: what it knows of this image. */
	struct kernel_table *in_kernel;
	struct image_locations *locations;
	struct image_runtimes *runtimes;
};

struct image_set {
	VECTOR(struct image *) images;
	struct map by_key;
	const struct warnings *warnings;
	struct map reported;  /* Hashes of the paths that have had their warning. */
	bool derives_at_once; /* Not only when a sample meets code with no unwind data. */
	uint64_t copied_bytes;
	uint64_t extra_linger; /* Added by image_set_trim(), for an image that is no copy. */
	uint64_t tables_built, rows_built;
	/* Called before an image is freed. May be NULL. */
	void (*retire)(void *context, struct image *image);
	/* Called before a table is freed to make way for a fuller one. May be NULL. */
	void (*release_table)(void *context, struct image *image);
	/* Called before a table whose making takes tens of megabytes. May be NULL. */
	void (*make_room)(void *context);
	/* Called with true before slow work, such as a table, and with false after. May be NULL. */
	void (*set_busy)(void *context, bool is_busy);
	void *context;
};

void image_set_deinit(struct image_set *set);

/* Takes `elf` and `root_fd`. `*image` gains a user, and may be one that was there already. */
MUST_CHECK struct error *image_set_add(struct image_set *set, struct elf_file *elf, int root_fd,
				       struct image **image);

/* Takes `error`, which may be NULL, and warns of it unless `path` has had such a warning. */
void image_set_warn_once(struct image_set *set, const char *path, struct error *error);

static inline void image_set_busy(const struct image_set *set, bool is_busy)
{
	if (set->set_busy)
		set->set_busy(set->context, is_busy);
}

/* Frees the images that have no user and were last used before `time`, or are too many. */
void image_set_trim(struct image_set *set, uint64_t time);

/* Whether someone has written to what `image->elf` reads, since it was opened. */
bool image_has_changed(const struct image *image);

/*
 * For image_table(), ahead of any walk. With the second, a new table has its rows from machine code
 * at once. Neither has a table built again.
 */
#define IMAGE_ANY_ADDRESS UINT64_MAX
#define IMAGE_EVERY_ADDRESS (UINT64_MAX - 1)

/*
 * Builds the table if need be, or builds it again with rows from machine code if it lacks the
 * file's `address`. NULL, after one warning, if there can be none.
 */
const struct table *image_table(struct image_set *set, struct image *image, uint64_t address);
