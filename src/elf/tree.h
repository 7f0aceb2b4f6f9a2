/*
 * Visiting the ELF files of directory trees that someone else controls: depth first, by the bytes
 * of their names. Below the path given, no symbolic link is followed, only regular files are
 * opened, and the kernel's own file systems, such as /proc, are not entered.
 */
#pragma once

#include <sys/stat.h>

#include "base/intern.h"
#include "elf/file.h"

/* Good until the visit returns. */
struct tree_file {
	const struct elf_file *elf; /* Its `name` is the whole path. */
	struct stat status;
	/* Where it is. For a file that was itself the path given, AT_FDCWD and that path. */
	int directory;
	const char *name;
};

/* Set the first three, and the flag if it is wanted; the rest starts as zero. */
struct elf_tree {
	struct error *(*visit)(void *context, const struct tree_file *file);
	/* Takes the error of a visit, or of what could not be read. The walk then goes on. */
	void (*fail)(void *context, const char *path, struct error *error);
	void *context;
	/* Otherwise a file with hard links is visited by its first alone. */
	bool visits_every_name;
	struct intern seen;
};

void elf_tree_deinit(struct elf_tree *tree);

/*
 * `path` is a directory, in which what is not ELF is passed over; or else a file, which fails if it
 * is not ELF. It may be a symbolic link to either.
 */
void elf_tree_walk(struct elf_tree *tree, const char *path);
