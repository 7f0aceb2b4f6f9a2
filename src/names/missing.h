/* Which files have frames without names, and how much that matters. */
#pragma once

#include "profile/profile.h"

struct nameless_file {
	const struct profile_mapping *mapping; /* One of the file's. */
	int64_t value; /* The first value of the samples with such a frame anywhere in them. */
	size_t last_sample;
};

struct nameless_files {
	VECTOR(struct nameless_file) list; /* The heaviest first. */
	int64_t total;			   /* Of all samples. */
};

void nameless_files_deinit(struct nameless_files *files);

/* Fills `files`, which is all zero. */
MUST_CHECK struct error *nameless_files_find(struct nameless_files *files,
					     const struct profile *profile);
