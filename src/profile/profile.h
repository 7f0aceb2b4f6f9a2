/*
 * A profile in memory, shaped like pprof. Its size follows the distinct stacks, not the samples.
 * Every part has a number, and number 0 of each kind means "none" (for strings, "").
 */
#pragma once

#include "base/cleanup.h"
#include "base/intern.h"
#include "base/map.h"
#include "base/reader.h"
#include "profile/pair_index.h"

enum frame_kind {
	FRAME_NATIVE,
	FRAME_KERNEL,
	FRAME_INLINED, /* Never a mapping's kind: every line of a location but its last. */
	FRAME_MANAGED,
	FRAME_TRUNCATED,
};

/* An executable segment of a file, at the file's own addresses, shared by all processes. */
struct profile_mapping {
	uint64_t start, end, file_offset;
	uint32_t path, build_id; /* Strings. */
	uint32_t kind;		 /* enum frame_kind */
	/* Tells apart code that has one path and no build id, or is private to a process. */
	uint32_t instance;
};

struct profile_function {
	uint32_t name, linkage_name, file; /* Strings. `linkage_name` only where it differs. */
	uint32_t start_line;
};

struct profile_line {
	uint32_t function, line;
};

struct profile_location {
	/* The interrupted instruction, or in a caller the return address minus one. */
	uint64_t address;
	uint32_t mapping;
	/* In `profile.lines`, innermost first. None until the location is named. */
	uint32_t first_line, line_count;
};

/* A stack is its leaf and the stack of its callers, so stacks share their outer frames. */
struct profile_stack {
	uint32_t callers, location;
};

/* Has a text, or else a number. */
struct profile_label {
	uint32_t key, text; /* Strings. */
	int64_t number;
};

#define LABEL_PROCESS "process"	    /* The name of the process's main thread. */
#define LABEL_THREAD "thread"	    /* The thread's name. */
#define LABEL_PID "pid"		    /* A number. */
#define LABEL_TID "tid"		    /* A number. */
#define LABEL_CGROUP "cgroup"	    /* A cgroup v2 path. */
#define LABEL_CONTAINER "container" /* A container's id. */
#define LABEL_HOST "host"
#define LABEL_UNIT "unit"	    /* A systemd service or scope. */
#define LABEL_POD "pod"		    /* A Kubernetes pod's UID. */
#define LABEL_TRUNCATED "truncated" /* Why the stack starts with [truncated]. */

/* A comment that begins so gives the path of a file that holds a managed runtime. */
#define COMMENT_RUNTIME "runtime in "
/* One that begins so marks a checkpoint. */
#define COMMENT_PARTIAL "partial: "

/* The name of the frame that stands for those a walk did not reach, and its mapping's path. */
#define PROFILE_TRUNCATED "[truncated]"

/* pprof's values are whole, so counts with fractions are kept in this unit. */
#define UNIT_MILLIONTHS "millionths"
#define MILLIONTHS 1000000

struct profile_value_type {
	uint32_t name, unit; /* Strings. */
};

/* Its values stand in `profile.values`, one for each value type. */
struct profile_sample {
	uint32_t stack, labels;
};

struct profile {
	struct intern strings;
	struct intern mappings;	  /* Each a struct profile_mapping. */
	struct intern functions;  /* Each a struct profile_function. */
	struct intern label_sets; /* Each packed; see profile_labels(). */
	VECTOR(struct profile_location) locations;
	VECTOR(struct profile_line) lines;
	VECTOR(struct profile_stack) stacks;
	VECTOR(struct profile_sample) samples;
	VECTOR(int64_t) values;
	struct map label_units; /* From the key of numeric labels to their unit, both strings. */
	struct intern location_index;
	struct pair_index stack_index, sample_index;
	struct map comment_index;

	VECTOR(struct profile_value_type) value_types;
	uint32_t default_value_type; /* A string: the name of the one that views show, if any. */
	struct profile_value_type period_type;
	int64_t period;
	int64_t start_time, duration; /* Nanoseconds; the first counts from 1970. */
	VECTOR(uint32_t) comments;    /* Strings. */
};

MUST_CHECK struct error *profile_create(struct profile **profile);
void profile_destroy(struct profile *profile);
DEFINE_AUTO_PTR(profile)

/* Value types come before the first sample. */
MUST_CHECK struct error *profile_add_value_type(struct profile *profile, const char *name,
						const char *unit);

/* For messages: "samples/count, cpu/nanoseconds", cut to fit. Returns `text`. */
const char *profile_describe_values(const struct profile *profile, char *text, size_t size);

/* Each of these gives the number of an equal part, if there is one already. */
MUST_CHECK struct error *profile_add_string(struct profile *profile, const char *text,
					    uint32_t *id);
MUST_CHECK struct error *profile_add_mapping(struct profile *profile,
					     const struct profile_mapping *mapping, uint32_t *id);
MUST_CHECK struct error *profile_add_function(struct profile *profile,
					      const struct profile_function *function,
					      uint32_t *id);
MUST_CHECK struct error *profile_add_location(struct profile *profile, uint32_t mapping,
					      uint64_t address, uint32_t *id);
MUST_CHECK struct error *profile_add_stack(struct profile *profile, uint32_t callers,
					   uint32_t location, uint32_t *id);
MUST_CHECK struct error *profile_add_labels(struct profile *profile,
					    const struct profile_label *labels, size_t count,
					    uint32_t *id);

MUST_CHECK struct error *profile_set_label_unit(struct profile *profile, uint32_t key,
						uint32_t unit);
/* A comment that is there already is not added again. */
MUST_CHECK struct error *profile_add_comment(struct profile *profile, const char *text);

/*
 * A location that its lines, innermost first, tell apart from others at the same address: for
 * frames that have no address, and for profiles that were named elsewhere.
 */
MUST_CHECK struct error *profile_add_named_location(struct profile *profile, uint32_t mapping,
						    uint64_t address,
						    const struct profile_line *lines, size_t count,
						    uint32_t *id);

/* The location [truncated], which stands for the frames that a walk did not reach. */
MUST_CHECK struct error *profile_add_truncation(struct profile *profile, uint32_t *location);

/* Adds `values`, one for each value type, to the sample with this stack and these labels. */
MUST_CHECK struct error *profile_add_sample(struct profile *profile, uint32_t stack,
					    uint32_t labels, const int64_t *values);

/*
 * Lets `rewrite` give each sample another stack or other labels, or drop it. Samples that become
 * equal are summed, which is all that happens if it is NULL. After a failure, some are missing.
 */
MUST_CHECK struct error *profile_rewrite_samples(
	struct profile *profile,
	struct error *(*rewrite)(void *context, struct profile_sample *sample, bool *keep),
	void *context);

/* Drops every sample, stack and set of labels. The code that they named stays. */
MUST_CHECK struct error *profile_clear_samples(struct profile *profile);

/* Gives a location a copy of `lines`, innermost first, in place of any that it had. */
MUST_CHECK struct error *profile_name_location(struct profile *profile, uint32_t location,
					       const struct profile_line *lines, size_t count);

static inline const char *profile_string(const struct profile *profile, uint32_t id)
{
	return intern_data(&profile->strings, id);
}

static inline const struct profile_mapping *profile_mapping(const struct profile *profile,
							    uint32_t id)
{
	return intern_data(&profile->mappings, id);
}

static inline const struct profile_function *profile_function(const struct profile *profile,
							      uint32_t id)
{
	return intern_data(&profile->functions, id);
}

/* A set of labels, for profile_next_label(). */
static inline struct reader profile_labels(const struct profile *profile, uint32_t id)
{
	const struct intern *sets = &profile->label_sets;

	return reader_of((struct bytes){ intern_data(sets, id), intern_size(sets, id) }, "labels");
}

/* False once there are no more. */
bool profile_next_label(struct reader *set, struct profile_label *label);

/* The label with this key in a set; if there is none, all zeros. */
struct profile_label profile_find_label(const struct profile *profile, uint32_t labels,
					const char *key);

/* `sample` points into `profile.samples`. */
static inline const int64_t *profile_values(const struct profile *profile,
					    const struct profile_sample *sample)
{
	return profile->values.items +
	       (size_t)(sample - profile->samples.items) * profile->value_types.count;
}

/* Values come from files, so a sum stops at the ends of the range. */
static inline int64_t profile_sum(int64_t a, int64_t b)
{
	int64_t sum;

	if (__builtin_add_overflow(a, b, &sum))
		return a < 0 ? INT64_MIN : INT64_MAX;
	return sum;
}
