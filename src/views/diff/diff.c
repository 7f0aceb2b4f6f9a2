#include "views/diff/diff.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "views/diff/align.h"

enum {
	/* Fewer can show nothing, and would only raise the bar for the other tests. */
	FEWEST_SAMPLES_TESTED = 6,
	/* perf's folded stacks count in periods. No true counts share so large a factor. */
	SMALLEST_PERIOD = 10000,
};
#define FULL_WIDTH 1e15

struct test_list {
	VECTOR(struct noise_test) tests;
};

void diff_deinit(struct diff *diff)
{
	frame_table_deinit(&diff->tables[BEFORE]);
	frame_table_deinit(&diff->tables[AFTER]);
	intern_deinit(&diff->plain_names);
	call_tree_deinit(&diff->tree);
	VECTOR_DEINIT(&diff->functions);
	free(diff->nodes);
}

double diff_measure(const struct diff *diff, const struct change *change, int side)
{
	if (diff->options->absolute)
		return (double)change->weights[side];
	return weight_share(change->weights[side], diff->nodes[0].weights[side]);
}

static const struct profile_value_type *find_value(const struct profile *profile, const char *name)
{
	VECTOR_EACH(type, &profile->value_types)
		if (!strcmp(profile_string(profile, type->name), name))
			return type;
	return NULL;
}

/* A profile of wall time, or of several events, has the clock's values beside those it shows. */
static bool shows_cpu_clock(const struct profile *profile)
{
	const char *shown = profile_string(profile, profile->default_value_type);

	return find_value(profile, "cpu") &&
	       (!*shown || !strcmp(shown, "samples") || !strcmp(shown, "cpu"));
}

static struct error *open_tables(struct diff *diff, struct profile *const profiles[2])
{
	const struct diff_options *options = diff->options;
	struct view_options view = { .value = options->value };

	if (!view.value && options->absolute && shows_cpu_clock(profiles[BEFORE]) &&
	    find_value(profiles[AFTER], "cpu"))
		view.value = "cpu";
	for (int side = BEFORE; side <= AFTER; side++) {
		TRY(error_prefix(frame_table_init(&diff->tables[side], profiles[side], &view), "%s",
				 options->names[side]));
		view.value = diff->tables[side].value_name;
	}
	if (strcmp(diff->tables[BEFORE].value_unit, diff->tables[AFTER].value_unit) != 0)
		return error_new("%s counts %s in %s, but %s in %s", options->names[BEFORE],
				 view.value, diff->tables[BEFORE].value_unit, options->names[AFTER],
				 diff->tables[AFTER].value_unit);
	return NULL;
}

/* Compilers number their copies of a function differently from build to build. */
static size_t plain_length(const char *name)
{
	static const char *const copies[] = { ".constprop.", ".isra.", ".llvm.",
					      ".lto_priv.",  ".part.", " [clone ." };
	size_t length = strlen(name);

	for (size_t i = 0; i < ARRAY_COUNT(copies); i++) {
		const char *found = strstr(name, copies[i]);

		if (found && found != name)
			length = MIN(length, (size_t)(found - name));
	}
	return length;
}

/* A function is the same one whether or not a build inlined it, or copied it. */
static struct error *make_frames_plain(struct diff *diff, struct frame_table *table)
{
	for (size_t i = table->frames.count; i-- > 0;) {
		struct frame *frame = &table->frames.items[i];
		uint32_t id;

		/* The frame before an inlined one is its caller, in the same location. */
		for (size_t caller = i; frame->kind == FRAME_INLINED && caller-- > 0;)
			frame->kind = table->frames.items[caller].kind;
		if (frame->kind == FRAME_INLINED)
			frame->kind = FRAME_NATIVE;
		if (frame->kind == FRAME_MANAGED)
			continue;
		TRY(intern_add(&diff->plain_names, frame->name, plain_length(frame->name), &id));
		frame->name = intern_data(&diff->plain_names, id);
	}
	return NULL;
}

static int64_t common_factor(int64_t a, int64_t b)
{
	while (b) {
		int64_t rest = a % b;

		a = b;
		b = rest;
	}
	return a;
}

/* The weight of one sample, or 0 if that is unknown or varies. */
static double unit_of(const struct frame_table *table)
{
	const struct profile *profile = table->profile;
	const struct profile_value_type *counts = find_value(profile, "samples");
	int64_t factor = 0;
	double unit = 0;

	if (!counts)
		return 0;
	VECTOR_EACH(sample, &profile->samples) {
		int64_t count =
			profile_values(profile, sample)[counts - profile->value_types.items];
		double weight = (double)sample_weight(table, sample);

		if (!count && weight == 0)
			continue;
		if (count <= 0 || weight == 0 ||
		    (unit != 0 && fabs(weight / (double)count / unit - 1) > 1e-3))
			return 0;
		unit = unit != 0 ? unit : weight / (double)count;
		factor = common_factor(factor, count);
	}
	return !profile->period && factor >= SMALLEST_PERIOD ? unit * (double)factor : unit;
}

static void add_weight(struct change *change, int side, int64_t weight)
{
	change->weights[side] = profile_sum(change->weights[side], weight);
}

/* Leaves in each node its own weights. */
static struct error *place_samples(struct diff *diff)
{
	AUTO_FREE uint32_t *before = NULL;
	AUTO_FREE uint32_t *after = NULL;

	TRY(call_tree_place(&diff->tree, &diff->tables[BEFORE], &before));
	TRY(call_tree_place(&diff->tree, &diff->tables[AFTER], &after));
	diff->nodes = calloc(diff->tree.nodes.count, sizeof *diff->nodes);
	if (!diff->nodes)
		return error_no_memory();
	for (int side = BEFORE; side <= AFTER; side++) {
		const struct frame_table *table = &diff->tables[side];
		const uint32_t *leaves = side == BEFORE ? before : after;
		bool has_weight = false;

		for (size_t i = 0; i < table->profile->samples.count; i++) {
			int64_t weight = sample_weight(table, &table->profile->samples.items[i]);

			if (weight < 0)
				return error_new("%s: has negative values, so it is a difference "
						 "already",
						 diff->options->names[side]);
			add_weight(&diff->nodes[leaves[i]], side, weight);
			has_weight |= weight > 0;
		}
		if (!has_weight)
			return error_new("%s: has no samples to compare",
					 diff->options->names[side]);
	}
	return NULL;
}

/* Gives each node that is a frame its function's position. */
static struct error *list_functions(struct diff *diff, uint32_t *function_of)
{
	AUTO(intern) index = { 0 };

	VECTOR_EACH(node, &diff->tree.nodes) {
		/* The tree holds each name once. */
		const uint64_t key[] = { (uintptr_t)node->name, node->kind };
		uint32_t *id = &function_of[node - diff->tree.nodes.items];

		if (node->is_group)
			continue;
		TRY(intern_add(&index, key, sizeof key, id));
		if (*id == diff->functions.count)
			TRY(VECTOR_PUSH(
				&diff->functions,
				(struct diff_function){ .name = node->name, .kind = node->kind }));
	}
	return NULL;
}

/* Comes while the nodes hold their own weights. */
static struct error *sum_functions(struct diff *diff)
{
	const struct call_node *nodes = diff->tree.nodes.items;
	AUTO_FREE uint32_t *function_of = calloc(diff->tree.nodes.count, sizeof *function_of);
	/* For each function, the leaf that counted it last, so that recursion counts once. */
	AUTO_FREE uint32_t *counted = calloc(diff->tree.nodes.count, sizeof *counted);

	if (!function_of || !counted)
		return error_no_memory();
	TRY(list_functions(diff, function_of));
	for (uint32_t leaf = 1; diff->functions.count && leaf < diff->tree.nodes.count; leaf++) {
		const int64_t *weights = diff->nodes[leaf].weights;

		if (!weights[BEFORE] && !weights[AFTER])
			continue;
		for (uint32_t at = leaf; !nodes[at].is_group; at = nodes[at].parent) {
			struct diff_function *function = &diff->functions.items[function_of[at]];

			if (counted[function_of[at]] == leaf)
				continue;
			counted[function_of[at]] = leaf;
			for (int side = BEFORE; side <= AFTER; side++) {
				add_weight(&function->self, side, at == leaf ? weights[side] : 0);
				add_weight(&function->total, side, weights[side]);
			}
		}
	}
	return NULL;
}

/* Turns the nodes' own weights into totals, and gives the tree its widths. */
static struct error *sum_nodes(struct diff *diff)
{
	double wholes[2] = { 0 };

	for (size_t id = 0; id < diff->tree.nodes.count; id++)
		for (int side = BEFORE; side <= AFTER; side++)
			wholes[side] += (double)diff->nodes[id].weights[side];
	if (diff->options->absolute)
		wholes[BEFORE] = wholes[AFTER] = wholes[BEFORE] + wholes[AFTER];
	for (size_t id = 0; id < diff->tree.nodes.count; id++)
		for (int side = BEFORE; side <= AFTER; side++)
			diff->tree.nodes.items[id].self +=
				(int64_t)((double)diff->nodes[id].weights[side] / wholes[side] *
					  FULL_WIDTH);
	for (size_t id = diff->tree.nodes.count; id-- > 1;)
		for (int side = BEFORE; side <= AFTER; side++)
			add_weight(&diff->nodes[diff->tree.nodes.items[id].parent], side,
				   diff->nodes[id].weights[side]);
	return call_tree_finish(&diff->tree);
}

static struct error *test(const struct diff *diff, struct change *change, struct test_list *list)
{
	double before = (double)change->weights[BEFORE] / diff->noise.units[BEFORE];
	double after = (double)change->weights[AFTER] / diff->noise.units[AFTER];

	if (before + after < FEWEST_SAMPLES_TESTED)
		return NULL;
	return VECTOR_PUSH(&list->tests,
			   (struct noise_test){ noise_p_value(&diff->noise, before, after),
						&change->is_marked });
}

static struct error *mark_changes(struct diff *diff)
{
	AUTO_VECTOR struct test_list list = { 0 };

	diff->noise = (struct noise_model){ .by_share = !diff->options->absolute,
					    .tolerance = diff->options->tolerance };
	for (int side = BEFORE; side <= AFTER; side++) {
		double unit = diff->noise.units[side] = unit_of(&diff->tables[side]);

		if (unit == 0)
			return NULL;
		diff->noise.samples[side] = (double)diff->nodes[0].weights[side] / unit;
	}
	diff->is_tested = true;
	VECTOR_EACH(function, &diff->functions) {
		TRY(test(diff, &function->self, &list));
		TRY(test(diff, &function->total, &list));
	}
	noise_mark(list.tests.items, list.tests.count, DIFF_RISK);
	list.tests.count = 0;
	for (size_t id = 0; id < diff->tree.nodes.count; id++)
		TRY(test(diff, &diff->nodes[id], &list));
	noise_mark(list.tests.items, list.tests.count, DIFF_RISK);
	return NULL;
}

static int compare_functions(const void *left, const void *right)
{
	const struct diff_function *a = left, *b = right;
	int order = COMPARE(b->self.is_marked, a->self.is_marked);

	if (!order && !a->self.is_marked)
		order = COMPARE(b->total.is_marked, a->total.is_marked);
	order = order ? order : COMPARE(b->size, a->size);
	order = order ? order : COMPARE(b->total.weights[AFTER], a->total.weights[AFTER]);
	order = order ? order : strcmp(a->name, b->name);
	return order ? order : COMPARE(a->kind, b->kind);
}

struct error *diff_init(struct diff *diff, struct profile *const profiles[2],
			const struct diff_options *options)
{
	diff->options = options;
	TRY(open_tables(diff, profiles));
	TRY(diff_align(profiles, diff->tables));
	TRY(make_frames_plain(diff, &diff->tables[BEFORE]));
	TRY(make_frames_plain(diff, &diff->tables[AFTER]));
	TRY(place_samples(diff));
	TRY(sum_functions(diff));
	TRY(sum_nodes(diff));
	TRY(mark_changes(diff));
	VECTOR_EACH(function, &diff->functions) {
		function->size = fabs(diff_delta(diff, &function->self));
		diff->marked_functions += function->self.is_marked || function->total.is_marked;
	}
	VECTOR_SORT(&diff->functions, compare_functions);
	return NULL;
}
