/* A profile as every view shows it: the frames of each location, and each sample's weight. */
#pragma once

#include "views/view.h"

/* Its strings are untrusted, never NULL, and live as long as the table and its profile. */
struct frame {
	const char *name;   /* `file+0xADDRESS` where there is none. It has no suffix like _[k]. */
	const char *binary; /* The mapping's path. */
	const char *file;   /* The source file. */
	uint32_t line;
	enum frame_kind kind;
	/* Counts from 0. Frames share it when their name, kind and binary are the same. */
	uint32_t id;
};

struct frame_table {
	const struct profile *profile;
	VECTOR(struct frame) frames;
	VECTOR(size_t) location_starts; /* In `frames`, and one more for the end. */
	VECTOR(struct frame) distinct;	/* For each id, the first frame that has it. */
	struct intern names, ids;

	bool with_lines;
	size_t value_index;	/* Of the value type that is shown. */
	const char *value_name; /* "samples" */
	const char *value_unit; /* "count", "nanoseconds", "bytes" */
};

/* Fails if the profile lacks the value type that `options` asks for. */
MUST_CHECK struct error *frame_table_init(struct frame_table *table, const struct profile *profile,
					  const struct view_options *options);
void frame_table_deinit(struct frame_table *table);

/* At least one frame, outermost first. */
static inline const struct frame *frames_of_location(const struct frame_table *table,
						     uint32_t location, size_t *count)
{
	const size_t *start = &table->location_starts.items[location];

	*count = start[1] - start[0];
	return &table->frames.items[start[0]];
}

static inline int64_t sample_weight(const struct frame_table *table,
				    const struct profile_sample *sample)
{
	return profile_values(table->profile, sample)[table->value_index];
}

/* The thread's name, else the process's, else "" (as in other tools' profiles). */
const char *sample_comm(const struct profile *profile, const struct profile_sample *sample);

/* The process's name, else as above. */
const char *sample_process(const struct profile *profile, const struct profile_sample *sample);

struct weight_text {
	char text[32];
};

/* "12", "1.50 ms" or "4096 B". Returns the text in `buffer`. */
const char *weight_format(const struct frame_table *table, int64_t weight,
			  struct weight_text *buffer);

/* A bare number in the profile's unit: "12", or "0.25" for a count that has fractions. */
const char *weight_number(const struct frame_table *table, int64_t weight,
			  struct weight_text *buffer);

/* The line "50 samples in 2.50 s". */
void write_headline(const struct frame_table *table, int64_t total, FILE *stream);

/* In percent. */
static inline double weight_share(int64_t part, int64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* What follows the last '/' of a path. */
const char *frame_base_name(const char *path);

/* What text views put after a name: "_[k]", "_[i]", "_[j]" or "". */
const char *frame_suffix(enum frame_kind kind);
