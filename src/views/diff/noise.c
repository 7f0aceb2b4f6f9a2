#include "views/diff/noise.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

/* A sum this far above the observed outcome's own chance settles the test. */
#define OVERWHELMING 1e30
#define NEGLIGIBLE 1e-12
/* The work grows with the root of a count. Scaling larger ones down only makes a test stricter. */
#define MOST_SAMPLES 1e7

/* How `sum` samples split between two profiles. `mine` and `theirs` are 0 for a binomial. */
struct split {
	double sum, odds;
	double mine, theirs;
};

static struct split reversed(struct split split)
{
	return (struct split){ split.sum, 1 / split.odds, split.theirs, split.mine };
}

/* The chance that more than `count` are mine, over the chance that exactly so many are. */
static double tail_beyond(struct split split, double count)
{
	double term = 1, tail = 0;

	while (term > NEGLIGIBLE && tail < OVERWHELMING) {
		term *= split.odds * (split.sum - count) / (count + 1);
		if (split.mine != 0)
			term *= (split.mine - count) / (split.theirs - (split.sum - count) + 1);
		tail += term;
		count++;
	}
	return tail;
}

static double chance_of_at_least(struct split split, double count, double tolerance)
{
	double above, below;

	split.odds *= 1 + tolerance;
	above = 1 + tail_beyond(split, count);
	below = tail_beyond(reversed(split), split.sum - count);
	return above / (above + below);
}

double noise_p_value(const struct noise_model *model, double before, double after)
{
	double scale = MIN(1, MOST_SAMPLES / MAX(1, before + after)), rise, fall;
	struct split split = { .odds = model->by_share ? 1 : model->units[0] / model->units[1] };

	before = round(before * scale);
	after = round(after * scale);
	split.sum = before + after;
	if (model->by_share) {
		split.mine = MAX(after, round(model->samples[1] * scale));
		split.theirs = MAX(before, round(model->samples[0] * scale));
		if (split.mine == 0 || split.theirs == 0)
			return 1;
	}
	rise = chance_of_at_least(split, after, model->tolerance);
	fall = chance_of_at_least(reversed(split), before, model->tolerance);
	return MIN(1, 2 * MIN(rise, fall));
}

static int compare_tests(const void *left, const void *right)
{
	return COMPARE(((const struct noise_test *)left)->p, ((const struct noise_test *)right)->p);
}

void noise_mark(struct noise_test *tests, size_t count, double risk)
{
	if (count > 1)
		qsort(tests, count, sizeof *tests, compare_tests);
	for (size_t i = 0; i < count && tests[i].p <= risk / (double)(count - i); i++)
		*tests[i].mark = true;
}
