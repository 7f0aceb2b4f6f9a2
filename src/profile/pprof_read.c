/*
 * Unpacked whole, a Profile takes many times its size. So this steps over its fields once for each
 * kind of part, in the order in which they refer to each other, and unpacks one at a time.
 */
#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/reader.h"
#include "profile/gzip.h"
#include "profile/limits.h"
#include "profile/pprof.h"
#include "profile/pprof.pb-c.h"
#include "profile/pprof_kind.h"

enum wire_type {
	WIRE_VARINT = 0,
	WIRE_64_BITS = 1,
	WIRE_BYTES = 2,
	WIRE_32_BITS = 5,
};

/* The numbers of Profile's fields. */
enum {
	FIELD_SAMPLE_TYPE = 1,
	FIELD_SAMPLE = 2,
	FIELD_MAPPING = 3,
	FIELD_LOCATION = 4,
	FIELD_FUNCTION = 5,
	FIELD_STRING = 6,
	FIELD_TIME = 9,
	FIELD_DURATION = 10,
	FIELD_PERIOD_TYPE = 11,
	FIELD_PERIOD = 12,
	FIELD_COMMENT = 13,
	FIELD_DEFAULT_TYPE = 14,
};

struct field {
	uint64_t number;
	enum wire_type type;
	uint64_t integer;
	struct bytes bytes;
};

struct loader {
	struct bytes file;
	struct profile *profile;
	/* From the file's positions and ids to the profile's numbers. */
	VECTOR(uint32_t) strings;
	struct map mappings, functions, locations;
	struct map mapping_copies; /* For each first instance, how many the file has had. */
	struct map comments;
	size_t part_count; /* For profile_check_memory(). Equal parts count each time. */
	VECTOR(struct profile_line) lines;
	VECTOR(struct profile_label) labels;
};

static void loader_deinit(struct loader *loader)
{
	profile_destroy(loader->profile);
	map_deinit(&loader->mappings);
	map_deinit(&loader->functions);
	map_deinit(&loader->locations);
	map_deinit(&loader->mapping_copies);
	map_deinit(&loader->comments);
	free(loader->strings.items);
	free(loader->lines.items);
	free(loader->labels.items);
}

static struct error *next_field(struct reader *reader, struct field *field)
{
	size_t start = reader->offset;
	uint64_t tag = reader_uleb(reader);

	*field = (struct field){ .number = tag >> 3, .type = tag & 7 };
	switch (field->number ? (int)field->type : -1) {
	case WIRE_VARINT:
		field->integer = reader_uleb(reader);
		break;
	case WIRE_BYTES:
		field->bytes.size = reader_uleb(reader);
		field->bytes.data = reader_take(reader, field->bytes.size);
		break;
	case WIRE_64_BITS:
		reader_u64(reader);
		break;
	case WIRE_32_BITS:
		reader_u32(reader);
		break;
	default:
		return error_new("there is no protobuf field at offset %zu", start);
	}
	return reader->failed ? error_new("the field at offset %zu is cut short", start) : NULL;
}

static struct error *find_string(const struct loader *loader, int64_t index, uint32_t *string)
{
	if ((uint64_t)index >= loader->strings.count)
		return error_new("it refers to string %" PRId64 ", and there are only %zu", index,
				 loader->strings.count);
	*string = loader->strings.items[index];
	return NULL;
}

static struct error *find_part(const struct map *parts, const char *kind, uint64_t id,
			       uint32_t *part)
{
	const struct map_entry *entry = map_find(parts, id);

	if (!entry)
		return error_new("it refers to %s %" PRIu64 ", which is missing", kind, id);
	*part = (uint32_t)entry->number;
	return NULL;
}

static struct error *define_part(struct map *parts, uint64_t id, uint32_t part)
{
	struct map_entry *entry;

	if (!id)
		return error_new("it has no id");
	if (map_find(parts, id))
		return error_new("its id, %" PRIu64 ", is used twice", id);
	TRY(map_enter(parts, id, &entry));
	entry->number = part;
	return NULL;
}

/* A NUL would end the string early, so it is spelt out like other bytes that are not text. */
static struct error *load_string(struct loader *loader, struct bytes bytes)
{
	AUTO_VECTOR VECTOR(uint8_t) spelt = { 0 };
	uint32_t string;

	TRY(profile_check_name(bytes.size));
	TRY(profile_check_memory(loader->profile, ++loader->part_count));
	if (bytes.size && memchr(bytes.data, 0, bytes.size)) {
		TRY(VECTOR_RESERVE(&spelt, 4 * bytes.size));
		for (size_t i = 0; i < bytes.size; i++) {
			size_t size = bytes.data[i] ? 1 : 4;

			memcpy(spelt.items + spelt.count,
			       bytes.data[i] ? &bytes.data[i] : (const uint8_t *)"\\x00", size);
			spelt.count += size;
		}
		bytes = (struct bytes){ spelt.items, spelt.count };
		TRY(profile_check_name(bytes.size));
		loader->part_count += bytes.size / PROFILE_PART_SIZE;
	}
	TRY(intern_add(&loader->profile->strings, bytes.data, bytes.size, &string));
	return VECTOR_PUSH(&loader->strings, string);
}

/* This is the first pass, so it also finds a file that is not protobuf at all. */
static struct error *load_strings(struct loader *loader)
{
	struct reader reader = reader_of(loader->file, "profile");
	struct field field;

	while (!reader_done(&reader)) {
		TRY(next_field(&reader, &field));
		if (field.number == FIELD_STRING && field.type == WIRE_BYTES)
			TRY(load_string(loader, field.bytes));
	}
	if (!loader->strings.count)
		return error_new("it has no string table");
	return loader->strings.items[0] ? error_new("its first string is not empty") : NULL;
}

static struct error *load_comment(struct loader *loader, uint64_t index)
{
	const size_t prefix_size = strlen(PPROF_VERSION_PREFIX);
	const char *text, *version;
	uint32_t string = 0;

	TRY(error_prefix(find_string(loader, (int64_t)index, &string), "a comment is damaged"));
	if (map_find(&loader->comments, string))
		return NULL;
	TRY(map_put(&loader->comments, string, NULL));
	text = profile_string(loader->profile, string);
	version = strncmp(text, PPROF_VERSION_PREFIX, prefix_size) ? "" : text + prefix_size;
	if (!*version || version[strspn(version, "0123456789")])
		return profile_add_comment(loader->profile, text);
	if (strtoull(version, NULL, 10) > PPROF_FORMAT_VERSION)
		return error_new(
			"it has format version %.20s, and this unspool reads up to version "
			"%d; open it with a newer unspool",
			version, PPROF_FORMAT_VERSION);
	return NULL;
}

static struct error *load_packed_comments(struct loader *loader, struct bytes bytes)
{
	struct reader reader = reader_of(bytes, "comments");

	while (!reader_done(&reader))
		TRY(load_comment(loader, reader_uleb(&reader)));
	return reader_check(&reader, "the list");
}

static struct error *load_integer(struct loader *loader, const struct field *field)
{
	struct profile *profile = loader->profile;
	int64_t integer = (int64_t)field->integer;

	switch (field->number) {
	case FIELD_TIME:
		profile->start_time = integer;
		return NULL;
	case FIELD_DURATION:
		profile->duration = integer;
		return NULL;
	case FIELD_PERIOD:
		profile->period = integer;
		return NULL;
	case FIELD_COMMENT:
		return load_comment(loader, field->integer);
	case FIELD_DEFAULT_TYPE:
		return error_prefix(find_string(loader, integer, &profile->default_value_type),
				    "the default value type is damaged");
	default:
		return NULL;
	}
}

static struct error *load_header(struct loader *loader)
{
	struct reader reader = reader_of(loader->file, "profile");
	struct field field;

	while (!reader_done(&reader)) {
		TRY(next_field(&reader, &field));
		if (field.type == WIRE_VARINT)
			TRY(load_integer(loader, &field));
		else if (field.number == FIELD_COMMENT)
			TRY(load_packed_comments(loader, field.bytes));
	}
	return NULL;
}

static struct error *find_value_type(const struct loader *loader, const Pprof__ValueType *message,
				     struct profile_value_type *type)
{
	TRY(find_string(loader, message->type, &type->name));
	return find_string(loader, message->unit, &type->unit);
}

static struct error *load_period_type(struct loader *loader, const void *message)
{
	return find_value_type(loader, message, &loader->profile->period_type);
}

static struct error *load_value_type(struct loader *loader, const void *message)
{
	struct profile_value_type type = { 0 };

	TRY(find_value_type(loader, message, &type));
	return VECTOR_PUSH(&loader->profile->value_types, type);
}

static struct error *load_mapping(struct loader *loader, const void *unpacked)
{
	const Pprof__Mapping *message = unpacked;
	struct profile *profile = loader->profile;
	struct profile_mapping mapping = { .start = message->memory_start,
					   .end = message->memory_limit,
					   .file_offset = message->file_offset };
	struct map_entry *copies;
	const char *path;
	uint32_t part;

	TRY(find_string(loader, message->filename, &mapping.path));
	TRY(find_string(loader, message->build_id, &mapping.build_id));
	/* Mappings can share a long path, and each goes through it again. */
	loader->part_count += intern_size(&profile->strings, mapping.path) / PROFILE_PART_SIZE;
	mapping.kind = pprof_kind_of_name(profile_string(profile, mapping.path), &path);
	TRY(profile_add_string(profile, path, &mapping.path));
	TRY(profile_add_mapping(profile, &mapping, &part));
	TRY(map_enter(&loader->mapping_copies, part, &copies));
	mapping.instance = (uint32_t)copies->number++;
	TRY(profile_add_mapping(profile, &mapping, &part));
	return define_part(&loader->mappings, message->id, part);
}

static uint32_t line_number(int64_t line)
{
	return line < 0 || line > UINT32_MAX ? 0 : (uint32_t)line;
}

static struct error *load_function(struct loader *loader, const void *unpacked)
{
	const Pprof__Function *message = unpacked;
	struct profile_function function = { .start_line = line_number(message->start_line) };
	uint32_t part;

	TRY(find_string(loader, message->name, &function.name));
	TRY(find_string(loader, message->system_name, &function.linkage_name));
	TRY(find_string(loader, message->filename, &function.file));
	if (!function.name)
		function.name = function.linkage_name;
	if (function.linkage_name == function.name)
		function.linkage_name = 0;
	TRY(profile_add_function(loader->profile, &function, &part));
	return define_part(&loader->functions, message->id, part);
}

static struct error *load_location(struct loader *loader, const void *unpacked)
{
	const Pprof__Location *message = unpacked;
	/* Go's pprof takes an unknown mapping as none, so such files are in use. */
	const struct map_entry *mapping = map_find(&loader->mappings, message->mapping_id);
	uint32_t part;

	loader->lines.count = 0;
	for (size_t i = 0; i < message->n_line; i++) {
		struct profile_line line = { .line = line_number(message->line[i]->line) };

		if (message->line[i]->function_id)
			TRY(find_part(&loader->functions, "function", message->line[i]->function_id,
				      &line.function));
		TRY(VECTOR_PUSH(&loader->lines, line));
	}
	TRY(profile_add_named_location(loader->profile, mapping ? (uint32_t)mapping->number : 0,
				       message->address, loader->lines.items, loader->lines.count,
				       &part));
	return define_part(&loader->locations, message->id, part);
}

static struct error *load_label(struct loader *loader, const Pprof__Label *message)
{
	struct profile_label label = { 0 };
	uint32_t unit = 0;

	TRY(find_string(loader, message->key, &label.key));
	TRY(find_string(loader, message->str, &label.text));
	TRY(find_string(loader, message->num_unit, &unit));
	if (!label.text)
		label.number = message->num;
	if (unit)
		TRY(profile_set_label_unit(loader->profile, label.key, unit));
	return VECTOR_PUSH(&loader->labels, label);
}

static struct error *load_sample(struct loader *loader, const void *unpacked)
{
	const Pprof__Sample *message = unpacked;
	struct profile *profile = loader->profile;
	uint32_t stack = 0, location = 0, labels;

	if (message->n_value != profile->value_types.count || !message->n_value)
		return error_new("it has %zu values for %zu value types", message->n_value,
				 profile->value_types.count);
	TRY(profile_check_depth(message->n_location_id));
	for (size_t i = message->n_location_id; i-- > 0;) {
		TRY(find_part(&loader->locations, "location", message->location_id[i], &location));
		TRY(profile_add_stack(profile, stack, location, &stack));
	}
	loader->labels.count = 0;
	for (size_t i = 0; i < message->n_label; i++)
		TRY(load_label(loader, message->label[i]));
	TRY(profile_add_labels(profile, loader->labels.items, loader->labels.count, &labels));
	return profile_add_sample(profile, stack, labels, message->value);
}

static const struct part_kind {
	uint64_t field;
	const char *name;
	const ProtobufCMessageDescriptor *descriptor;
	struct error *(*load)(struct loader *loader, const void *message);
} part_kinds[] = {
	{ FIELD_PERIOD_TYPE, "period type", &pprof__value_type__descriptor, load_period_type },
	{ FIELD_SAMPLE_TYPE, "value type", &pprof__value_type__descriptor, load_value_type },
	{ FIELD_MAPPING, "mapping", &pprof__mapping__descriptor, load_mapping },
	{ FIELD_FUNCTION, "function", &pprof__function__descriptor, load_function },
	{ FIELD_LOCATION, "location", &pprof__location__descriptor, load_location },
	{ FIELD_SAMPLE, "sample", &pprof__sample__descriptor, load_sample },
};

static struct error *load_part(struct loader *loader, const struct part_kind *kind,
			       const struct field *field)
{
	ProtobufCMessage *message = NULL;
	struct error *error;

	TRY(profile_check_message(field->bytes.size));
	if (field->type == WIRE_BYTES)
		message = protobuf_c_message_unpack(kind->descriptor, NULL, field->bytes.size,
						    field->bytes.data);
	if (!message)
		return error_new("its fields cannot be decoded");
	error = kind->load(loader, message);
	protobuf_c_message_free_unpacked(message, NULL);
	loader->part_count += kind->field != FIELD_SAMPLE;
	return error ? error : profile_check_memory(loader->profile, loader->part_count);
}

static struct error *load_parts(struct loader *loader, const struct part_kind *kind)
{
	struct reader reader = reader_of(loader->file, "profile");
	struct field field;

	while (!reader_done(&reader)) {
		size_t start = reader.offset;
		struct error *error;

		TRY(next_field(&reader, &field));
		error = field.number == kind->field ? load_part(loader, kind, &field) : NULL;
		if (error && error->code)
			return error;
		if (error)
			return error_prefix(error, "the %s at offset %zu is damaged", kind->name,
					    start);
	}
	return NULL;
}

struct error *pprof_parse(struct bytes file, struct profile **profile)
{
	AUTO(loader) loader = { .file = file };
	struct error *error;

	TRY(profile_create(&loader.profile));
	error = load_strings(&loader);
	if (error)
		return error->code ? error : error_prefix(error, "not a whole pprof profile");
	/* The version comes first: whatever else is strange about a newer file follows from it. */
	TRY(load_header(&loader));
	for (size_t i = 0; i < ARRAY_COUNT(part_kinds); i++)
		TRY(load_parts(&loader, &part_kinds[i]));
	if (!loader.profile->value_types.count)
		return error_new("not a whole pprof profile: it has no value types");
	*profile = TAKE(loader.profile);
	return NULL;
}

struct error *pprof_read(FILE *stream, struct profile **profile)
{
	AUTO(gzip_content) content = { 0 };

	TRY(gzip_content_read(&content, stream, PPROF_SIZE_LIMIT));
	if (!content.bytes.count)
		return error_new("the file is empty");
	return pprof_parse((struct bytes){ content.bytes.items, content.bytes.count }, profile);
}
