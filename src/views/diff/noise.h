/* Whether two counts of samples differ by more than chance would make them. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

struct noise_model {
	bool by_share;
	double samples[2]; /* In each whole profile; for shares. */
	double units[2];   /* The weight of one sample in each; for amounts. */
	double tolerance;  /* 0.05 takes a ratio of up to 1.05, either way, for no change. */
};

/*
 * The two-sided p-value of an exact test, given the sum of the counts: Fisher's for shares, where
 * the ratio is one of odds, and the binomial test of two Poisson rates for amounts.
 */
double noise_p_value(const struct noise_model *model, double before, double after);

struct noise_test {
	double p;
	bool *mark;
};

/*
 * Holm's method: sets marks so that the chance of any false one is at most `risk`. Sorts `tests`.
 */
void noise_mark(struct noise_test *tests, size_t count, double risk);
