#include "views/frames.h"

#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "base/clock.h"
#include "base/text.h"
#include "profile/limits.h"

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

static struct error *add_line_to_name(struct frame_table *table, struct frame *frame, uint32_t *id)
{
	AUTO_FREE char *name = NULL;
	int size = asprintf(&name, "%s (%s:%" PRIu32 ")", frame->name, frame_base_name(frame->file),
			    frame->line);

	if (size < 0)
		return error_no_memory();
	TRY(intern_add(&table->names, name, (size_t)size, id));
	frame->name = intern_data(&table->names, *id);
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
	if (table->with_lines && frame.line) {
		key.name = 0;
		TRY(add_line_to_name(table, &frame, &key.made_name));
	}
	TRY(intern_add(&table->ids, &key, sizeof key, &frame.id));
	if (frame.id == table->distinct.count)
		TRY(VECTOR_PUSH(&table->distinct, frame));
	return VECTOR_PUSH(&table->frames, frame);
}

struct error *frame_table_init(struct frame_table *table, const struct profile *profile,
			       const struct view_options *options)
{
	*table = (struct frame_table){ .profile = profile, .with_lines = options->lines };
	TRY(choose_value(table, options->value));
	TRY(profile_check_names(profile));
	TRY(profile_check_frames(profile));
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
		weight_number(table, weight, buffer);
	return buffer->text;
}

const char *weight_number(const struct frame_table *table, int64_t weight,
			  struct weight_text *buffer)
{
	uint64_t size = weight < 0 ? -(uint64_t)weight : (uint64_t)weight;
	char *end = buffer->text;

	if (strcmp(table->value_unit, UNIT_MILLIONTHS) != 0) {
		snprintf(buffer->text, sizeof buffer->text, "%" PRId64, weight);
		return buffer->text;
	}
	end += snprintf(buffer->text, sizeof buffer->text, "%s%" PRIu64 ".%06" PRIu64,
			weight < 0 ? "-" : "", size / MILLIONTHS, size % MILLIONTHS);
	while (end[-1] == '0')
		end--;
	end[end[-1] == '.' ? -1 : 0] = '\0';
	return buffer->text;
}

void write_headline(const struct frame_table *table, int64_t total, FILE *stream)
{
	struct weight_text weight;

	fprintf(stream, "%s ", weight_format(table, total, &weight));
	text_write_terminal(stream, table->value_name);
	if (table->profile->duration > 0)
		fprintf(stream, " in %.2f s", (double)table->profile->duration / SECOND);
	fputc('\n', stream);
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
