/* The agent's files in a directory. Each one's name says what time it covers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

/* "unspool-20260301T120000.000Z-60000ms.pb.gz", with room for any duration. */
enum {
	ARCHIVE_NAME_SIZE = 64
};

struct profile;

struct archive_file {
	int64_t start, duration; /* Nanoseconds, in whole milliseconds. The first is from 1970. */
	uint64_t size;
};

struct archive {
	VECTOR(struct archive_file) files; /* The earliest first. */
};

/* Returns `name`. */
const char *archive_name(const struct archive_file *file, char name[ARCHIVE_NAME_SIZE]);

/*
 * Lists the regular files with such names that cover some time from `since` up to `until`, in place
 * of what `archive` held. `path` is for errors.
 */
MUST_CHECK struct error *archive_list(struct archive *archive, int directory, const char *path,
				      int64_t since, int64_t until);
MUST_CHECK struct error *archive_add(struct archive *archive, struct archive_file file);
void archive_remove(struct archive *archive, size_t index);
void archive_deinit(struct archive *archive);

/* Follows no link. The error does not name the file. */
MUST_CHECK struct error *archive_read(int directory, const char *name, struct profile **profile);
