#include "profile/pprof_order.h"

#include <string.h>

#include "base/numbers.h"

#define RETURN_IF_UNEQUAL(comparison)          \
	do {                                   \
		int difference = (comparison); \
		if (difference)                \
			return difference;     \
	} while (0)

typedef int comparer(const void *left, const void *right, void *order);

static struct error *numbering_init(struct numbering *numbering, size_t count)
{
	numbering->ids = calloc(count, sizeof *numbering->ids);
	return numbering->ids ? VECTOR_RESERVE(&numbering->parts, count) : error_no_memory();
}

static void numbering_deinit(struct numbering *numbering)
{
	free(numbering->parts.items);
	free(numbering->ids);
}

/* Gives a part the next id. False if it has one, or is "none". */
static bool use(struct numbering *numbering, uint32_t part)
{
	if (!part || numbering->ids[part])
		return false;
	numbering->parts.items[numbering->parts.count++] = part;
	numbering->ids[part] = (uint32_t)numbering->parts.count;
	return true;
}

static void renumber(struct numbering *numbering)
{
	for (uint32_t i = 0; i < numbering->parts.count; i++)
		numbering->ids[numbering->parts.items[i]] = i + 1;
}

static void sort(struct pprof_order *order, struct numbering *numbering, comparer *compare)
{
	qsort_r(numbering->parts.items, numbering->parts.count, sizeof(uint32_t), compare, order);
	renumber(numbering);
}

static void find_used(struct pprof_order *order)
{
	const struct profile *profile = order->profile;

	VECTOR_EACH(sample, &profile->samples) {
		use(&order->label_sets, sample->labels);
		for (uint32_t stack = sample->stack; use(&order->stacks, stack);
		     stack = profile->stacks.items[stack].callers)
			use(&order->locations, profile->stacks.items[stack].location);
	}
	VECTOR_EACH(part, &order->locations.parts) {
		const struct profile_location *location = &profile->locations.items[*part];

		use(&order->mappings, location->mapping);
		for (uint32_t i = 0; i < location->line_count; i++)
			use(&order->functions,
			    profile->lines.items[location->first_line + i].function);
	}
}

static uint32_t part_at(const void *pointer)
{
	return *(const uint32_t *)pointer;
}

static int compare_text(const struct profile *profile, uint32_t a, uint32_t b)
{
	return a == b ? 0 : strcmp(profile_string(profile, a), profile_string(profile, b));
}

static int compare_mappings(const void *left, const void *right, void *context)
{
	const struct profile *profile = ((const struct pprof_order *)context)->profile;
	const struct profile_mapping *a = profile_mapping(profile, part_at(left));
	const struct profile_mapping *b = profile_mapping(profile, part_at(right));

	RETURN_IF_UNEQUAL(COMPARE(a->kind, b->kind));
	RETURN_IF_UNEQUAL(compare_text(profile, a->path, b->path));
	RETURN_IF_UNEQUAL(compare_text(profile, a->build_id, b->build_id));
	RETURN_IF_UNEQUAL(COMPARE(a->start, b->start));
	RETURN_IF_UNEQUAL(COMPARE(a->end, b->end));
	RETURN_IF_UNEQUAL(COMPARE(a->file_offset, b->file_offset));
	return COMPARE(a->instance, b->instance);
}

static bool is_program(const struct profile *profile, const struct profile_mapping *mapping)
{
	const char *name = strrchr(profile_string(profile, mapping->path), '/');

	return mapping->kind == FRAME_NATIVE && name && !strstr(name, ".so");
}

/* pprof names a profile after its first mapping: make that the program with the most locations. */
static struct error *put_program_first(struct pprof_order *order)
{
	const struct profile *profile = order->profile;
	AUTO_FREE uint32_t *counts = calloc(intern_count(&profile->mappings), sizeof *counts);
	uint32_t *parts = order->mappings.parts.items, most = 0, program = 0;

	if (!counts)
		return error_no_memory();
	VECTOR_EACH(part, &order->locations.parts)
		counts[profile->locations.items[*part].mapping]++;
	VECTOR_EACH(part, &order->mappings.parts) {
		if (counts[*part] > most && is_program(profile, profile_mapping(profile, *part))) {
			most = counts[*part];
			program = *part;
		}
	}
	if (program) {
		memmove(parts + 1, parts, (order->mappings.ids[program] - 1) * sizeof *parts);
		parts[0] = program;
		renumber(&order->mappings);
	}
	return NULL;
}

static int compare_functions(const void *left, const void *right, void *context)
{
	const struct profile *profile = ((const struct pprof_order *)context)->profile;
	const struct profile_function *a = profile_function(profile, part_at(left));
	const struct profile_function *b = profile_function(profile, part_at(right));

	RETURN_IF_UNEQUAL(compare_text(profile, a->name, b->name));
	RETURN_IF_UNEQUAL(compare_text(profile, a->linkage_name, b->linkage_name));
	RETURN_IF_UNEQUAL(compare_text(profile, a->file, b->file));
	return COMPARE(a->start_line, b->start_line);
}

static struct profile_line line_from_outside(const struct profile *profile,
					     const struct profile_location *location,
					     uint32_t depth)
{
	if (depth >= location->line_count)
		return (struct profile_line){ 0 };
	return profile->lines.items[location->first_line + location->line_count - 1 - depth];
}

/* By function, so that function ids run in step with location ids, and addresses lie close. */
static int compare_locations(const void *left, const void *right, void *context)
{
	const struct pprof_order *order = context;
	const struct profile *profile = order->profile;
	const struct profile_location *a = &profile->locations.items[part_at(left)];
	const struct profile_location *b = &profile->locations.items[part_at(right)];
	const uint32_t *functions = order->functions.ids, *mappings = order->mappings.ids;

	RETURN_IF_UNEQUAL(COMPARE(mappings[a->mapping], mappings[b->mapping]));
	for (uint32_t depth = 0; !depth || depth < MAX(a->line_count, b->line_count); depth++) {
		struct profile_line of_a = line_from_outside(profile, a, depth);
		struct profile_line of_b = line_from_outside(profile, b, depth);

		RETURN_IF_UNEQUAL(COMPARE(functions[of_a.function], functions[of_b.function]));
		RETURN_IF_UNEQUAL(COMPARE(a->address, b->address));
		RETURN_IF_UNEQUAL(COMPARE(of_a.line, of_b.line));
	}
	return COMPARE(a->line_count, b->line_count);
}

static int compare_label_sets(const void *left, const void *right, void *context)
{
	const struct profile *profile = ((const struct pprof_order *)context)->profile;
	struct reader a_set = profile_labels(profile, part_at(left));
	struct reader b_set = profile_labels(profile, part_at(right));

	for (;;) {
		struct profile_label a, b;
		bool has_a = profile_next_label(&a_set, &a), has_b = profile_next_label(&b_set, &b);

		if (!has_a || !has_b)
			return has_a - has_b;
		RETURN_IF_UNEQUAL(compare_text(profile, a.key, b.key));
		RETURN_IF_UNEQUAL(compare_text(profile, a.text, b.text));
		RETURN_IF_UNEQUAL(COMPARE(a.number, b.number));
	}
}

static int compare_leaves(const void *left, const void *right, void *context)
{
	const struct pprof_order *order = context;
	const struct profile_stack *stacks = order->profile->stacks.items;

	return COMPARE(order->locations.ids[stacks[part_at(left)].location],
		       order->locations.ids[stacks[part_at(right)].location]);
}

/* Depth first, so that a sample repeats most of the one before it. */
static struct error *sort_stacks(struct pprof_order *order)
{
	const struct profile_stack *stacks = order->profile->stacks.items;
	struct numbering *numbering = &order->stacks;
	AUTO_FREE struct {
		uint32_t first_callee, next_sibling;
	} *tree = calloc(order->profile->stacks.count, sizeof *tree);
	uint32_t stack;

	if (!tree)
		return error_no_memory();
	sort(order, numbering, compare_leaves);
	while (numbering->parts.count) {
		stack = numbering->parts.items[--numbering->parts.count];
		numbering->ids[stack] = 0;
		tree[stack].next_sibling = tree[stacks[stack].callers].first_callee;
		tree[stacks[stack].callers].first_callee = stack;
	}
	for (stack = tree[0].first_callee; use(numbering, stack);) {
		if (tree[stack].first_callee) {
			stack = tree[stack].first_callee;
			continue;
		}
		while (stack && !tree[stack].next_sibling)
			stack = stacks[stack].callers;
		stack = tree[stack].next_sibling;
	}
	return NULL;
}

static int compare_samples(const void *left, const void *right, void *context)
{
	const struct pprof_order *order = context;
	const struct profile_sample *a = &order->profile->samples.items[part_at(left)];
	const struct profile_sample *b = &order->profile->samples.items[part_at(right)];

	RETURN_IF_UNEQUAL(COMPARE(order->stacks.ids[a->stack], order->stacks.ids[b->stack]));
	return COMPARE(order->label_sets.ids[a->labels], order->label_sets.ids[b->labels]);
}

struct error *pprof_order_init(struct pprof_order *order, const struct profile *profile)
{
	*order = (struct pprof_order){ .profile = profile };
	TRY(numbering_init(&order->mappings, intern_count(&profile->mappings)));
	TRY(numbering_init(&order->functions, intern_count(&profile->functions)));
	TRY(numbering_init(&order->label_sets, intern_count(&profile->label_sets)));
	TRY(numbering_init(&order->locations, profile->locations.count));
	TRY(numbering_init(&order->stacks, profile->stacks.count));
	find_used(order);

	sort(order, &order->mappings, compare_mappings);
	TRY(put_program_first(order));
	sort(order, &order->functions, compare_functions);
	sort(order, &order->locations, compare_locations);
	sort(order, &order->label_sets, compare_label_sets);
	TRY(sort_stacks(order));

	TRY(VECTOR_RESERVE(&order->samples, profile->samples.count));
	for (uint32_t i = 0; i < profile->samples.count; i++)
		order->samples.items[order->samples.count++] = i;
	qsort_r(order->samples.items, order->samples.count, sizeof(uint32_t), compare_samples,
		order);
	return NULL;
}

void pprof_order_deinit(struct pprof_order *order)
{
	numbering_deinit(&order->mappings);
	numbering_deinit(&order->functions);
	numbering_deinit(&order->locations);
	numbering_deinit(&order->stacks);
	numbering_deinit(&order->label_sets);
	VECTOR_DEINIT(&order->samples);
}
