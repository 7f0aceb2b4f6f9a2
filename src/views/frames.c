#include "views/frames.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"

static bool find_value_type(const struct profile *profile, const char *name, size_t *index)
{
	for (*index = 0; *index < profile->value_types.count; ++*index)
		if (!strcmp(profile_string(profile, profile->value_types.items[*index].name), name))
			return true;
	return false;
}

static struct error *choose_value(struct frame_table *table, const char *wanted)
{
	const struct profile *profile = table->profile;
	const char *preferred = profile_string(profile, profile->default_value_type);
	const struct profile_value_type *type;
	char known[200];

	if (!profile->value_types.count)
		return error_new("the profile has no value types");
	if (wanted) {
		if (!find_value_type(profile, wanted, &table->value_index))
			return error_new("the profile has no value named %s; it has %s", wanted,
					 profile_describe_values(profile, known, sizeof known));
	} else if (!find_value_type(profile, preferred, &table->value_index) &&
		   !find_value_type(profile, "samples", &table->value_index)) {
		table->value_index = profile->value_types.count - 1;
	}
	type = &profile->value_types.items[table->value_index];
	table->value_name = profile_string(profile, type->name);
	table->value_unit = profile_string(profile, type->unit);
	return NULL;
}

static struct error *add_frame(struct frame_table *table, const struct profile_location *location,
			       struct profile_line line, bool inlined)
{
	const struct profile *profile = table->profile;
	const struct profile_mapping *mapping = profile_mapping(profile, location->mapping);
	const struct profile_function *function = profile_function(profile, line.function);
	struct frame frame = {
		.name = profile_string(profile, function->name),
		.binary = profile_string(profile, mapping->path),
		.file = profile_string(profile, function->file),
		.line = line.line,
		.kind = inlined ? FRAME_INLINED : (enum frame_kind)mapping->kind,
	};
	struct {
		uint32_t name, made_name, kind, binary;
	} key = { .name = function->name, .kind = frame.kind, .binary = mapping->path };

	if (!function->name) {
		char name[NAME_MAX + sizeof "+0x" + 16];

		snprintf(name, sizeof name, "%.*s+0x%" PRIx64, NAME_MAX,
			 mapping->path ? frame_base_name(frame.binary) : "[unknown]",
			 location->address);
		TRY(intern_add(&table->names, name, strlen(name), &key.made_name));
		frame.name = intern_data(&table->names, key.made_name);
	}
	TRY(intern_add(&table->ids, &key, sizeof key, &frame.id));
	if (frame.id == table->distinct.count)
		TRY(VECTOR_PUSH(&table->distinct, frame));
	return VECTOR_PUSH(&table->frames, frame);
}

struct error *frame_table_init(struct frame_table *table, const struct profile *profile,
			       const struct view_options *options)
{
	*table = (struct frame_table){ .profile = profile };
	TRY(choose_value(table, options->value));
	VECTOR_EACH(location, &profile->locations) {
		TRY(VECTOR_PUSH(&table->location_starts, table->frames.count));
		if (!location->line_count)
			TRY(add_frame(table, location, (struct profile_line){ 0 }, false));
		for (uint32_t i = location->line_count; i-- > 0;)
			TRY(add_frame(table, location,
				      profile->lines.items[location->first_line + i],
				      i + 1 < location->line_count));
	}
	return VECTOR_PUSH(&table->location_starts, table->frames.count);
}

void frame_table_deinit(struct frame_table *table)
{
	VECTOR_DEINIT(&table->frames);
	VECTOR_DEINIT(&table->location_starts);
	VECTOR_DEINIT(&table->distinct);
	intern_deinit(&table->names);
	intern_deinit(&table->ids);
}

const char *sample_comm(const struct profile *profile, const struct profile_sample *sample)
{
	struct profile_label label = profile_find_label(profile, sample->labels, LABEL_THREAD);

	if (!label.text)
		label = profile_find_label(profile, sample->labels, LABEL_PROCESS);
	return profile_string(profile, label.text);
}

const char *sample_process(const struct profile *profile, const struct profile_sample *sample)
{
	uint32_t name = profile_find_label(profile, sample->labels, LABEL_PROCESS).text;

	return name ? profile_string(profile, name) : sample_comm(profile, sample);
}

const char *weight_format(const struct frame_table *table, int64_t weight,
			  struct weight_text *buffer)
{
	if (!strcmp(table->value_unit, "nanoseconds"))
		snprintf(buffer->text, sizeof buffer->text, "%.2f ms",
			 (double)weight / MILLISECOND);
	else if (!strcmp(table->value_unit, "bytes"))
		snprintf(buffer->text, sizeof buffer->text, "%" PRId64 " B", weight);
	else
		snprintf(buffer->text, sizeof buffer->text, "%" PRId64, weight);
	return buffer->text;
}

const char *frame_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash && slash[1] ? slash + 1 : path;
}

const char *frame_suffix(enum frame_kind kind)
{
	switch (kind) {
	case FRAME_KERNEL:
		return "_[k]";
	case FRAME_INLINED:
		return "_[i]";
	case FRAME_MANAGED:
		return "_[j]";
	default:
		return "";
	}
}
