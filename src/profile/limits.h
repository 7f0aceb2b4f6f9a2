/*
 * The limits on a profile; see docs/limits.md. pprof's writer keeps to those of its reader, so that
 * whatever is saved also opens. Each error has the code EFBIG.
 */
#pragma once

#include "profile/profile.h"

enum {
	PROFILE_LONGEST_NAME = 1 << 20,
	PROFILE_DEEPEST_STACK = 1 << 18,
	/* Of one sample or location in a file: protobuf-c takes 50 times that to unpack it. */
	PROFILE_LARGEST_MESSAGE = 2 << 20,
	/* What a string, mapping, function, location or set of labels is reckoned to take. */
	PROFILE_PART_SIZE = 64,
};

MUST_CHECK struct error *profile_check_name(size_t size);
MUST_CHECK struct error *profile_check_depth(size_t frames);
MUST_CHECK struct error *profile_check_message(size_t size);

/* How many strings, mappings, functions and locations there are. */
size_t profile_count_parts(const struct profile *profile);

/* Checks the memory that the samples take, together with `part_count` such parts. */
MUST_CHECK struct error *profile_check_memory(const struct profile *profile, size_t part_count);

/*
 * A small profile can stand for far more, since its parts share names, and its stacks locations.
 * These check what comes of spelling out: each part's names, each sample's frames, and each
 * process's tree of calls, where `process_of` gives a name that the profile holds.
 */
MUST_CHECK struct error *profile_check_names(const struct profile *profile);
MUST_CHECK struct error *profile_check_frames(const struct profile *profile);
MUST_CHECK struct error *profile_check_tree(
	const struct profile *profile,
	const char *(*process_of)(const struct profile *, const struct profile_sample *));
