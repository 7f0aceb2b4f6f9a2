/*
 * A file that will take another's place. Unlike base/output.h, it works in a directory that is
 * already open, can be read back, is private until its attributes are set, and replaces only the
 * very file that it was made from. Errors do not name the file.
 */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/* All zero is a closed one. */
struct replacement {
	char *name;
	int directory, fd; /* Open while `name` is set. */
	struct stat original;
	char temporary[32];
	bool is_at_temporary; /* Only where a file cannot be made without a name. */
};

/* Makes an empty file for `name` in `directory`, which has the status `original`. */
MUST_CHECK struct error *replacement_open(struct replacement *replacement, int directory,
					  const char *name, const struct stat *original);

/* Waits for the disk, then puts the file in place. `fd` is then an O_PATH handle. */
MUST_CHECK struct error *replacement_commit(struct replacement *replacement);

/* Makes `name`, a hard link to the file that `committed` replaced, a link to the new one. */
MUST_CHECK struct error *replacement_link(const struct replacement *committed, int directory,
					  const char *name);

/* Discards what has not been committed. */
void replacement_deinit(struct replacement *replacement);
