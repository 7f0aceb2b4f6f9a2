/* Narrows a profile to some of its samples and frames, before any view sees it. */
#pragma once

#include <regex.h>

#include "process/procfs.h"
#include "profile/profile.h"

struct name_list {
	VECTOR(const char *) names;
};

struct pattern {
	const char *text;
	regex_t *expression;
};

struct pattern_list {
	VECTOR(struct pattern) patterns;
};

/* A sample must pass each list that is not empty, by any of its items. All zero passes all. */
struct filter {
	struct name_list processes, threads; /* Names, or shell patterns. */
	struct name_list cgroups;	     /* Each with those below it. */
	struct name_list containers;	     /* The start of an id. */
	struct name_list labels; /* KEY=PATTERN. Each key must pass, by any of its patterns. */
	struct id_list pids, tids;
	struct pattern_list focus, ignore, hide;
	bool hides_runtime; /* The native frames of the files that hold a managed runtime. */
	bool has_range;
	int64_t from, to; /* Nanoseconds. `to` itself is outside. */
};

void filter_deinit(struct filter *filter);

/* `text` is a POSIX extended regular expression, and must outlive the list. */
MUST_CHECK struct error *pattern_list_add(struct pattern_list *list, const char *text);

/*
 * With a range, the profile then starts at `from` and lasts for the range. Fails if no sample has
 * a label that the filter asks about.
 */
MUST_CHECK struct error *filter_apply(const struct filter *filter, struct profile *profile);
