/* The function to annotate: where the profile has it, and how samples add up in rows. */
#pragma once

#include "views/annotate/annotate.h"
#include "views/frames.h"

/* A location that is in the function, or in code inlined into it. */
struct spot {
	uint64_t address;
	uint32_t mapping, location;
	const struct frame *frame; /* The function's. */
	size_t row;		   /* For subject_tally(). */
};

struct tally {
	int64_t self, total;
	const struct profile_sample *last;
};

struct subject {
	const struct annotate_options *options;
	struct frame_table table;
	const struct frame *frame;
	VECTOR(struct spot) spots; /* By mapping and address. */
	VECTOR(struct tally) rows;
	struct tally whole;
	int64_t profile_weight;
};

MUST_CHECK struct error *subject_init(struct subject *subject, const struct profile *profile,
				      const struct view_options *view,
				      const struct annotate_options *options);
void subject_deinit(struct subject *subject);

/* Fills `rows` by the `row` of each spot. A spot whose row is past `count` is left out. */
MUST_CHECK struct error *subject_tally(struct subject *subject, size_t count);

/*
 * Whether the row is shown, of those from `first` up to `end`. Long listings keep to the samples.
 */
bool subject_shows(const struct subject *subject, size_t row, size_t first, size_t end);

/* These write the columns of numbers. `tally` is NULL for empty ones. */
void subject_write_heading(const char *rest, FILE *stream);
void subject_write_tally(const struct subject *subject, const struct tally *tally, FILE *stream);

MUST_CHECK struct error *annotate_lines(struct subject *subject, FILE *stream);
MUST_CHECK struct error *annotate_instructions(struct subject *subject, FILE *stream);
