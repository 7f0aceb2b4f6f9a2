#include "profile/profile.h"

#include <stdio.h>
#include <string.h>

/* Parts are interned by their bytes. */
_Static_assert(sizeof(struct profile_mapping) == 40, "a mapping has padding");
_Static_assert(sizeof(struct profile_stack) == PAIR_SIZE, "a stack is no pair");
_Static_assert(sizeof(struct profile_sample) == PAIR_SIZE, "a sample is no pair");

enum {
	LARGEST_PACKED_LABEL = 5 + 5 + 10
};

static struct error *add_none_of_each(struct profile *profile)
{
	uint32_t none;

	TRY(profile_add_string(profile, "", &none));
	TRY(profile_add_mapping(profile, &(struct profile_mapping){ 0 }, &none));
	TRY(profile_add_function(profile, &(struct profile_function){ 0 }, &none));
	TRY(profile_add_labels(profile, NULL, 0, &none));
	TRY(VECTOR_PUSH(&profile->stacks, (struct profile_stack){ 0 }));
	/* No key is empty, so address 0 in no mapping gets a location like any other. */
	TRY(intern_add(&profile->location_index, "", 0, &none));
	return VECTOR_PUSH(&profile->locations, (struct profile_location){ 0 });
}

struct error *profile_create(struct profile **profile)
{
	AUTO_PTR(profile) made = calloc(1, sizeof *made);

	if (!made)
		return error_no_memory();
	TRY(add_none_of_each(made));
	*profile = TAKE(made);
	return NULL;
}

void profile_destroy(struct profile *profile)
{
	if (!profile)
		return;
	intern_deinit(&profile->strings);
	intern_deinit(&profile->mappings);
	intern_deinit(&profile->functions);
	intern_deinit(&profile->label_sets);
	intern_deinit(&profile->location_index);
	map_deinit(&profile->label_units);
	pair_index_deinit(&profile->stack_index);
	pair_index_deinit(&profile->sample_index);
	map_deinit(&profile->comment_index);
	free(profile->locations.items);
	free(profile->lines.items);
	free(profile->stacks.items);
	free(profile->samples.items);
	free(profile->values.items);
	free(profile->value_types.items);
	free(profile->comments.items);
	free(profile);
}

struct error *profile_add_value_type(struct profile *profile, const char *name, const char *unit)
{
	struct profile_value_type type;

	if (profile->samples.count)
		return error_new("the value type %s comes after the first sample", name);
	TRY(profile_add_string(profile, name, &type.name));
	TRY(profile_add_string(profile, unit, &type.unit));
	return VECTOR_PUSH(&profile->value_types, type);
}

const char *profile_describe_values(const struct profile *profile, char *text, size_t size)
{
	size_t used = 0;

	*text = '\0';
	VECTOR_EACH(type, &profile->value_types) {
		snprintf(text + used, size - used, "%s%s/%s", used ? ", " : "",
			 profile_string(profile, type->name), profile_string(profile, type->unit));
		used += strlen(text + used);
	}
	return text;
}

struct error *profile_add_comment(struct profile *profile, const char *text)
{
	uint32_t id;

	TRY(profile_add_string(profile, text, &id));
	if (map_find(&profile->comment_index, id))
		return NULL;
	TRY(map_put(&profile->comment_index, id, NULL));
	return VECTOR_PUSH(&profile->comments, id);
}

struct error *profile_add_string(struct profile *profile, const char *text, uint32_t *id)
{
	return intern_add(&profile->strings, text ? text : "", text ? strlen(text) : 0, id);
}

struct error *profile_add_mapping(struct profile *profile, const struct profile_mapping *mapping,
				  uint32_t *id)
{
	return intern_add(&profile->mappings, mapping, sizeof *mapping, id);
}

struct error *profile_add_function(struct profile *profile, const struct profile_function *function,
				   uint32_t *id)
{
	return intern_add(&profile->functions, function, sizeof *function, id);
}

/* A key is a mapping and an address, then any lines that tell the location from others there. */
struct location_key {
	uint64_t mapping, address;
	struct profile_line lines[];
};

static struct error *enter_location(struct profile *profile, const struct location_key *key,
				    size_t line_count, uint32_t *id)
{
	TRY(VECTOR_RESERVE(&profile->locations, 1));
	TRY(intern_add(&profile->location_index, key, sizeof *key + line_count * sizeof *key->lines,
		       id));
	if (*id == profile->locations.count)
		profile->locations.items[profile->locations.count++] =
			(struct profile_location){ .address = key->address,
						   .mapping = (uint32_t)key->mapping };
	return NULL;
}

struct error *profile_add_location(struct profile *profile, uint32_t mapping, uint64_t address,
				   uint32_t *id)
{
	return enter_location(profile, &(struct location_key){ mapping, address }, 0, id);
}

struct error *profile_add_named_location(struct profile *profile, uint32_t mapping,
					 uint64_t address, const struct profile_line *lines,
					 size_t count, uint32_t *id)
{
	AUTO_FREE struct location_key *key = malloc(sizeof *key + count * sizeof *lines);

	if (!key)
		return error_no_memory();
	key->mapping = mapping;
	key->address = address;
	if (count)
		memcpy(key->lines, lines, count * sizeof *lines);
	TRY(enter_location(profile, key, count, id));
	if (profile->locations.items[*id].line_count)
		return NULL;
	return profile_name_location(profile, *id, key->lines, count);
}

struct error *profile_name_location(struct profile *profile, uint32_t location,
				    const struct profile_line *lines, size_t count)
{
	struct profile_location *named = &profile->locations.items[location];

	if (count > named->line_count) {
		if (count > UINT32_MAX - profile->lines.count)
			return error_no_memory();
		TRY(VECTOR_RESERVE(&profile->lines, count));
		named->first_line = (uint32_t)profile->lines.count;
		profile->lines.count += count;
	}
	named->line_count = (uint32_t)count;
	if (count)
		memcpy(&profile->lines.items[named->first_line], lines, count * sizeof *lines);
	return NULL;
}

struct error *profile_add_truncation(struct profile *profile, uint32_t *location)
{
	struct profile_mapping mapping = { .kind = FRAME_TRUNCATED };
	struct profile_line line = { 0 };
	uint32_t mapping_id;

	TRY(profile_add_string(profile, PROFILE_TRUNCATED, &mapping.path));
	TRY(profile_add_mapping(profile, &mapping, &mapping_id));
	TRY(profile_add_function(profile, &(struct profile_function){ .name = mapping.path },
				 &line.function));
	return profile_add_named_location(profile, mapping_id, 0, &line, 1, location);
}

struct error *profile_add_stack(struct profile *profile, uint32_t callers, uint32_t location,
				uint32_t *id)
{
	struct profile_stack stack = { callers, location };

	TRY(VECTOR_RESERVE(&profile->stacks, 1));
	TRY(pair_index_enter(&profile->stack_index, profile->stacks.items, profile->stacks.count,
			     &stack, id));
	if (*id == profile->stacks.count)
		profile->stacks.items[profile->stacks.count++] = stack;
	return NULL;
}

static uint8_t *put_uleb(uint8_t *at, uint64_t value)
{
	for (; value >= 0x80; value >>= 7)
		*at++ = (uint8_t)(value | 0x80);
	*at++ = (uint8_t)value;
	return at;
}

/* Every thread that is ever sampled has a set of its own, so sets are worth packing. */
struct error *profile_add_labels(struct profile *profile, const struct profile_label *labels,
				 size_t count, uint32_t *id)
{
	AUTO_FREE uint8_t *packed = malloc(count * LARGEST_PACKED_LABEL + 1);
	uint8_t *end = packed;

	if (!packed)
		return error_no_memory();
	for (size_t i = 0; i < count; i++) {
		end = put_uleb(end, labels[i].key);
		end = put_uleb(end, labels[i].text);
		end = put_uleb(end, (uint64_t)labels[i].number);
	}
	return intern_add(&profile->label_sets, count ? packed : NULL, (size_t)(end - packed), id);
}

bool profile_next_label(struct reader *set, struct profile_label *label)
{
	if (reader_done(set))
		return false;
	label->key = (uint32_t)reader_uleb(set);
	label->text = (uint32_t)reader_uleb(set);
	label->number = (int64_t)reader_uleb(set);
	return true;
}

struct error *profile_set_label_unit(struct profile *profile, uint32_t key, uint32_t unit)
{
	struct map_entry *entry;

	TRY(map_enter(&profile->label_units, key, &entry));
	entry->number = unit;
	return NULL;
}

struct profile_label profile_find_label(const struct profile *profile, uint32_t labels,
					const char *key)
{
	struct reader set = profile_labels(profile, labels);
	struct profile_label label;

	while (profile_next_label(&set, &label))
		if (!strcmp(profile_string(profile, label.key), key))
			return label;
	return (struct profile_label){ 0 };
}

struct error *profile_add_sample(struct profile *profile, uint32_t stack, uint32_t labels,
				 const int64_t *values)
{
	size_t width = profile->value_types.count;
	struct profile_sample sample = { stack, labels };
	uint32_t position;
	int64_t *sums;

	TRY(VECTOR_RESERVE(&profile->values, width));
	TRY(VECTOR_RESERVE(&profile->samples, 1));
	TRY(pair_index_enter(&profile->sample_index, profile->samples.items, profile->samples.count,
			     &sample, &position));
	if (position == profile->samples.count) {
		profile->samples.items[profile->samples.count++] = sample;
		memset(profile->values.items + profile->values.count, 0, width * sizeof *values);
		profile->values.count += width;
	}
	sums = profile->values.items + position * width;
	for (size_t i = 0; i < width; i++)
		sums[i] = profile_sum(sums[i], values[i]);
	return NULL;
}

struct error *profile_clear_samples(struct profile *profile)
{
	uint32_t none;

	VECTOR_DEINIT(&profile->samples);
	VECTOR_DEINIT(&profile->values);
	VECTOR_DEINIT(&profile->stacks);
	pair_index_deinit(&profile->sample_index);
	pair_index_deinit(&profile->stack_index);
	intern_deinit(&profile->label_sets);
	profile->sample_index = profile->stack_index = (struct pair_index){ 0 };
	TRY(profile_add_labels(profile, NULL, 0, &none));
	return VECTOR_PUSH(&profile->stacks, (struct profile_stack){ 0 });
}

struct error *profile_rewrite_samples(struct profile *profile,
				      struct error *(*rewrite)(void *context,
							       struct profile_sample *sample,
							       bool *keep),
				      void *context)
{
	AUTO_FREE struct profile_sample *samples = TAKE(profile->samples.items);
	AUTO_FREE int64_t *values = TAKE(profile->values.items);
	size_t count = profile->samples.count;

	VECTOR_DEINIT(&profile->samples);
	VECTOR_DEINIT(&profile->values);
	pair_index_deinit(&profile->sample_index);
	profile->sample_index = (struct pair_index){ 0 };
	for (size_t i = 0; i < count; i++) {
		bool keep = true;

		if (rewrite)
			TRY(rewrite(context, &samples[i], &keep));
		if (keep)
			TRY(profile_add_sample(profile, samples[i].stack, samples[i].labels,
					       values + i * profile->value_types.count));
	}
	return NULL;
}
