#include "profile/merge.h"

#include <string.h>

#include "base/numbers.h"
#include "profile/limits.h"
#include "profile/timeline.h"

struct merger {
	struct profile *into;
	const struct profile *from;
	/* From numbers in `from` to numbers in `into`; 0 until the part is copied. */
	uint32_t *locations, *stacks;
	VECTOR(uint32_t) missing_stacks;
	VECTOR(struct profile_line) lines;
	VECTOR(struct profile_label) labels;
	bool scales; /* The one value of `from` is to be turned into millionths. */
};

static void merger_deinit(struct merger *merger)
{
	free(merger->locations);
	free(merger->stacks);
	free(merger->missing_stacks.items);
	free(merger->lines.items);
	free(merger->labels.items);
}

/* Each copy_ function turns a number in `from` into a number in `into`, in place. */
static struct error *copy_string(struct merger *merger, uint32_t *id)
{
	return profile_add_string(merger->into, profile_string(merger->from, *id), id);
}

static struct error *copy_value_type(struct merger *merger, struct profile_value_type *type)
{
	TRY(copy_string(merger, &type->name));
	return copy_string(merger, &type->unit);
}

static struct error *copy_mapping(struct merger *merger, uint32_t *id)
{
	struct profile_mapping mapping = *profile_mapping(merger->from, *id);

	TRY(copy_string(merger, &mapping.path));
	TRY(copy_string(merger, &mapping.build_id));
	return profile_add_mapping(merger->into, &mapping, id);
}

static struct error *copy_function(struct merger *merger, uint32_t *id)
{
	struct profile_function function = *profile_function(merger->from, *id);

	TRY(copy_string(merger, &function.name));
	TRY(copy_string(merger, &function.linkage_name));
	TRY(copy_string(merger, &function.file));
	return profile_add_function(merger->into, &function, id);
}

/* Two profiles can have different code at one address, so names tell locations apart too. */
static struct error *copy_location(struct merger *merger, uint32_t *id)
{
	struct profile_location location = merger->from->locations.items[*id];
	uint32_t *copy = &merger->locations[*id];

	if (!*copy) {
		merger->lines.count = 0;
		for (uint32_t i = 0; i < location.line_count; i++) {
			struct profile_line line =
				merger->from->lines.items[location.first_line + i];

			TRY(copy_function(merger, &line.function));
			TRY(VECTOR_PUSH(&merger->lines, line));
		}
		TRY(copy_mapping(merger, &location.mapping));
		TRY(profile_add_named_location(merger->into, location.mapping, location.address,
					       merger->lines.items, merger->lines.count, copy));
	}
	*id = *copy;
	return NULL;
}

static struct error *copy_stack(struct merger *merger, uint32_t *id)
{
	const struct profile_stack *stacks = merger->from->stacks.items;

	for (uint32_t stack = *id; stack && !merger->stacks[stack]; stack = stacks[stack].callers)
		TRY(VECTOR_PUSH(&merger->missing_stacks, stack));
	while (merger->missing_stacks.count) {
		uint32_t stack = merger->missing_stacks.items[--merger->missing_stacks.count];
		uint32_t location = stacks[stack].location;

		TRY(copy_location(merger, &location));
		TRY(profile_add_stack(merger->into, merger->stacks[stacks[stack].callers], location,
				      &merger->stacks[stack]));
	}
	*id = merger->stacks[*id];
	return NULL;
}

static struct error *copy_labels(struct merger *merger, uint32_t *id)
{
	struct reader set = profile_labels(merger->from, *id);
	struct profile_label label;

	merger->labels.count = 0;
	while (profile_next_label(&set, &label)) {
		TRY(copy_string(merger, &label.key));
		TRY(copy_string(merger, &label.text));
		TRY(VECTOR_PUSH(&merger->labels, label));
	}
	return profile_add_labels(merger->into, merger->labels.items, merger->labels.count, id);
}

static bool has_only_unit(const struct profile *profile, const char *unit)
{
	return profile->value_types.count == 1 &&
	       !strcmp(profile_string(profile, profile->value_types.items[0].unit), unit);
}

static struct error *to_millionths(int64_t *value)
{
	if (__builtin_mul_overflow(*value, MILLIONTHS, value))
		return error_new("cannot merge counts this large with counts that have fractions");
	return NULL;
}

/* Of two files of folded stacks, only one may have had fractions. */
static struct error *reconcile_fractions(struct merger *merger)
{
	struct profile *into = merger->into;

	merger->scales =
		has_only_unit(into, UNIT_MILLIONTHS) && has_only_unit(merger->from, "count");
	if (!has_only_unit(into, "count") || !has_only_unit(merger->from, UNIT_MILLIONTHS))
		return NULL;
	VECTOR_EACH(value, &into->values)
		TRY(to_millionths(value));
	return profile_add_string(into, UNIT_MILLIONTHS, &into->value_types.items[0].unit);
}

static struct error *merge_value_types(struct merger *merger)
{
	struct profile *into = merger->into;
	const struct profile *from = merger->from;
	bool is_first = !into->value_types.count;
	bool equal = is_first || into->value_types.count == from->value_types.count;
	char ours[200], theirs[200];

	for (size_t i = 0; equal && i < from->value_types.count; i++) {
		struct profile_value_type type = from->value_types.items[i];

		TRY(copy_value_type(merger, &type));
		if (is_first)
			TRY(VECTOR_PUSH(&into->value_types, type));
		if (merger->scales)
			type.unit = into->value_types.items[i].unit;
		equal = !memcmp(&type, &into->value_types.items[i], sizeof type);
	}
	if (!equal)
		return error_new("cannot merge a profile of %s into one of %s",
				 profile_describe_values(from, theirs, sizeof theirs),
				 profile_describe_values(into, ours, sizeof ours));
	if (!is_first)
		return NULL;
	into->period_type = from->period_type;
	into->default_value_type = from->default_value_type;
	TRY(copy_value_type(merger, &into->period_type));
	return copy_string(merger, &into->default_value_type);
}

static struct error *merge_header(struct merger *merger)
{
	struct profile *into = merger->into;
	const struct profile *from = merger->from;

	TRY(reconcile_fractions(merger));
	TRY(merge_value_types(merger));
	into->period = MAX(into->period, from->period);
	into->duration = profile_sum(into->duration, from->duration);
	if (from->start_time && (!into->start_time || from->start_time < into->start_time))
		into->start_time = from->start_time;
	VECTOR_EACH(comment, &from->comments)
		TRY(profile_add_comment(into, profile_string(from, *comment)));
	MAP_EACH(entry, &from->label_units) {
		uint32_t key = (uint32_t)entry->key, unit = (uint32_t)entry->number;

		TRY(copy_string(merger, &key));
		TRY(copy_string(merger, &unit));
		TRY(profile_set_label_unit(into, key, unit));
	}
	return NULL;
}

struct error *profile_merge(struct profile *into, const struct profile *from)
{
	AUTO(merger) merger = { .into = into, .from = from };
	int64_t earlier = into->duration;
	uint32_t time_key;

	merger.locations = calloc(from->locations.count, sizeof *merger.locations);
	merger.stacks = calloc(from->stacks.count, sizeof *merger.stacks);
	if (!merger.locations || !merger.stacks)
		return error_no_memory();
	TRY(profile_check_names(from));
	TRY(merge_header(&merger));
	time_key = timeline_key(into);
	VECTOR_EACH(sample, &from->samples) {
		struct profile_sample copy = *sample;
		const int64_t *values = profile_values(from, sample);
		int64_t scaled = values[0];

		TRY(copy_stack(&merger, &copy.stack));
		TRY(copy_labels(&merger, &copy.labels));
		TRY(timeline_shift(into, time_key, earlier, &copy.labels));
		if (merger.scales)
			TRY(to_millionths(&scaled));
		TRY(profile_add_sample(into, copy.stack, copy.labels,
				       merger.scales ? &scaled : values));
	}
	return NULL;
}
