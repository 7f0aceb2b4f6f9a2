/* Two profiles laid over each other, with the changes that exceed sampling noise marked. */
#pragma once

#include "views/call_tree.h"
#include "views/diff/noise.h"

enum {
	BEFORE,
	AFTER,
};

struct diff_options {
	const char *names[2];
	const char *title;
	const char *value; /* The name of the value type, or NULL. */
	bool absolute;	   /* Compares amounts, not shares. */
	double tolerance;  /* As in struct noise_model. */
	size_t limit;	   /* The most rows in a table, or 0. */
};

/* The chance that a table, or a picture, has any mark that sampling alone made. */
#define DIFF_RISK 0.01

struct change {
	int64_t weights[2];
	bool is_marked;
};

struct diff_function {
	const char *name; /* Untrusted. */
	enum frame_kind kind;
	struct change self, total;
	double size; /* Of the change in self. */
};

struct diff {
	const struct diff_options *options;
	struct frame_table tables[2];
	struct intern plain_names;
	/*
	 * A node's own weight is the mean of the two sides, so that what is gone has a width too.
	 */
	struct call_tree tree;
	struct change *nodes;			/* The totals of each of the tree's. */
	VECTOR(struct diff_function) functions; /* Those marked first, then by size. */
	size_t marked_functions;
	struct noise_model noise;
	bool is_tested; /* False if the weights are not counts of equal samples. */
};

/* `diff` starts as all zero. The profiles must outlive it, and may lose their labels. */
MUST_CHECK struct error *diff_init(struct diff *diff, struct profile *const profiles[2],
				   const struct diff_options *options);
void diff_deinit(struct diff *diff);

/* One side, as it is compared: a weight, or a share in percent. */
double diff_measure(const struct diff *diff, const struct change *change, int side);

static inline double diff_delta(const struct diff *diff, const struct change *change)
{
	return diff_measure(diff, change, AFTER) - diff_measure(diff, change, BEFORE);
}
