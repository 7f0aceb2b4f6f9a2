/*
 * Protobuf messages that follow one another read as one. So each part goes out as a Profile that
 * holds only that part, and the whole file is never in memory.
 */
#include <errno.h>
#include <string.h>

#include "base/text.h"
#include "profile/gzip.h"
#include "profile/limits.h"
#include "profile/pprof.h"
#include "profile/pprof.pb-c.h"
#include "profile/pprof_kind.h"
#include "profile/pprof_order.h"

struct writer {
	ProtobufCBuffer sink; /* First, so that append() can find the writer. */
	const struct profile *profile;
	struct pprof_order order;
	struct gzip_writer gzip;
	struct intern strings; /* The file's string table. */
	uint32_t *string_ids;  /* For each of the profile's strings: its index there, or 0. */

	/* The lists inside the message at hand. protobuf-c wants a pointer to each message. */
	VECTOR(uint64_t) location_ids;
	VECTOR(Pprof__Label) labels;
	VECTOR(Pprof__Label *) label_pointers;
	VECTOR(Pprof__Line) lines;
	VECTOR(Pprof__Line *) line_pointers;
	VECTOR(uint8_t) packed;
};

static void writer_deinit(struct writer *writer)
{
	pprof_order_deinit(&writer->order);
	gzip_writer_deinit(&writer->gzip);
	intern_deinit(&writer->strings);
	free(writer->packed.items);
	free(writer->string_ids);
	free(writer->location_ids.items);
	free(writer->labels.items);
	free(writer->label_pointers.items);
	free(writer->lines.items);
	free(writer->line_pointers.items);
}

static void append(ProtobufCBuffer *sink, size_t size, const uint8_t *data)
{
	gzip_write(&((struct writer *)sink)->gzip, data, size);
}

/* Writes a Profile whose repeated `field` holds `item`. */
#define EMIT(writer, field, item)                                        \
	do {                                                             \
		Pprof__Profile whole = PPROF__PROFILE__INIT;             \
		__auto_type only = (item);                               \
		whole.n_##field = 1;                                     \
		whole.field = &only;                                     \
		pprof__profile__pack_to_buffer(&whole, &(writer)->sink); \
	} while (0)

/* The fields of a Profile that there are thousands of. */
enum {
	FIELD_SAMPLE = 2,
	FIELD_LOCATION = 4,
	FIELD_FUNCTION = 5,
	FIELD_STRING = 6,
};

/* What EMIT() would write before `size` bytes of such a field. It takes several times as long. */
static void begin_field(struct writer *writer, uint8_t field, size_t size)
{
	uint8_t head[11] = { (uint8_t)(field << 3 | PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED) };
	size_t length = 1;

	for (; size >= 0x80; size >>= 7)
		head[length++] = (uint8_t)(size | 0x80);
	head[length++] = (uint8_t)size;
	gzip_write(&writer->gzip, head, length);
}

static struct error *emit(struct writer *writer, uint8_t field, const ProtobufCMessage *message)
{
	size_t size = protobuf_c_message_get_packed_size(message);

	TRY(profile_check_message(size));
	TRY(VECTOR_RESERVE(&writer->packed, size + 1));
	protobuf_c_message_pack(message, writer->packed.items);
	begin_field(writer, field, size);
	gzip_write(&writer->gzip, writer->packed.items, size);
	return NULL;
}

/* Strict protobuf readers refuse a whole file for one string that is not UTF-8. */
static struct error *add_text(struct writer *writer, const char *prefix, const char *text,
			      int64_t *index)
{
	AUTO_FREE char *made = NULL;
	size_t size = strlen(text);
	uint32_t id;

	if (*prefix || !text_is_utf8(text)) {
		FILE *stream = open_memstream(&made, &size);

		if (!stream)
			return error_no_memory();
		fputs(prefix, stream);
		text_write_utf8(stream, text);
		if (fclose(stream) || !made)
			return error_no_memory();
	}
	text = made ? made : text;
	/* One program's long name must not cost the whole recording. It is cut at a character. */
	if (size > PROFILE_LONGEST_NAME)
		for (size = PROFILE_LONGEST_NAME; (text[size] & 0xc0) == 0x80;)
			size--;
	TRY(intern_add(&writer->strings, text, size, &id));
	*index = id;
	return NULL;
}

static struct error *add_string(struct writer *writer, uint32_t string, int64_t *index)
{
	*index = writer->string_ids[string];
	if (string && !*index) {
		TRY(add_text(writer, "", profile_string(writer->profile, string), index));
		writer->string_ids[string] = (uint32_t)*index;
	}
	return NULL;
}

static struct error *fill_value_type(struct writer *writer, struct profile_value_type type,
				     Pprof__ValueType *message)
{
	pprof__value_type__init(message);
	TRY(add_string(writer, type.name, &message->type));
	return add_string(writer, type.unit, &message->unit);
}

static struct error *write_header(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	Pprof__Profile header = PPROF__PROFILE__INIT;
	AUTO_VECTOR VECTOR(int64_t) comments = { 0 };
	Pprof__ValueType type;
	char version[32];
	int64_t index;

	TRY(add_text(writer, "", "", &index));
	VECTOR_EACH(value_type, &profile->value_types) {
		TRY(fill_value_type(writer, *value_type, &type));
		EMIT(writer, sample_type, &type);
	}
	snprintf(version, sizeof version, PPROF_VERSION_PREFIX "%d", PPROF_FORMAT_VERSION);
	TRY(add_text(writer, "", version, &index));
	TRY(VECTOR_PUSH(&comments, index));
	VECTOR_EACH(comment, &profile->comments) {
		TRY(add_string(writer, *comment, &index));
		TRY(VECTOR_PUSH(&comments, index));
	}
	TRY(fill_value_type(writer, profile->period_type, &type));
	TRY(add_string(writer, profile->default_value_type, &header.default_sample_type));
	header.period_type = &type;
	header.period = profile->period;
	header.time_nanos = profile->start_time;
	header.duration_nanos = profile->duration;
	header.n_comment = comments.count;
	header.comment = comments.items;
	pprof__profile__pack_to_buffer(&header, &writer->sink);
	return NULL;
}

static struct error *fill_labels(struct writer *writer, uint32_t set, Pprof__Sample *message)
{
	struct reader labels = profile_labels(writer->profile, set);
	struct profile_label source;

	writer->labels.count = writer->label_pointers.count = 0;
	while (profile_next_label(&labels, &source)) {
		const struct map_entry *unit = map_find(&writer->profile->label_units, source.key);
		Pprof__Label label;

		pprof__label__init(&label);
		TRY(add_string(writer, source.key, &label.key));
		TRY(add_string(writer, source.text, &label.str));
		if (!source.text)
			label.num = source.number;
		if (!source.text && unit)
			TRY(add_string(writer, (uint32_t)unit->number, &label.num_unit));
		TRY(VECTOR_PUSH(&writer->labels, label));
	}
	VECTOR_EACH(label, &writer->labels)
		TRY(VECTOR_PUSH(&writer->label_pointers, label));
	message->label = writer->label_pointers.items;
	message->n_label = writer->label_pointers.count;
	return NULL;
}

static struct error *write_sample(struct writer *writer, const struct profile_sample *sample)
{
	const struct profile *profile = writer->profile;
	const struct profile_stack *stacks = profile->stacks.items;
	Pprof__Sample message = PPROF__SAMPLE__INIT;

	writer->location_ids.count = 0;
	for (uint32_t stack = sample->stack; stack; stack = stacks[stack].callers)
		if (stacks[stack].location)
			TRY(VECTOR_PUSH(&writer->location_ids,
					writer->order.locations.ids[stacks[stack].location]));
	TRY(profile_check_depth(writer->location_ids.count));
	message.n_location_id = writer->location_ids.count;
	message.location_id = writer->location_ids.items;
	message.n_value = profile->value_types.count;
	message.value = (int64_t *)profile_values(profile, sample);
	TRY(fill_labels(writer, sample->labels, &message));
	return emit(writer, FIELD_SAMPLE, &message.base);
}

/* What the locations of a mapping have. pprof looks for the binary only if names are missing. */
struct detail {
	bool some_unnamed, files, line_numbers, inlining;
};

static void note_detail(const struct profile *profile, const struct profile_location *location,
			struct detail *detail)
{
	detail->some_unnamed |= !location->line_count;
	detail->inlining |= location->line_count > 1;
	for (uint32_t i = 0; i < location->line_count; i++) {
		const struct profile_line *line = &profile->lines.items[location->first_line + i];

		detail->files |= profile_function(profile, line->function)->file != 0;
		detail->line_numbers |= line->line != 0;
	}
}

static struct error *write_mappings(struct writer *writer)
{
	const struct profile *profile = writer->profile;
	AUTO_FREE struct detail *details =
		calloc(intern_count(&profile->mappings), sizeof *details);

	if (!details)
		return error_no_memory();
	VECTOR_EACH(part, &writer->order.locations.parts) {
		const struct profile_location *location = &profile->locations.items[*part];

		note_detail(profile, location, &details[location->mapping]);
	}
	VECTOR_EACH(part, &writer->order.mappings.parts) {
		const struct profile_mapping *mapping = profile_mapping(profile, *part);
		const char *path = profile_string(profile, mapping->path);
		Pprof__Mapping message = PPROF__MAPPING__INIT;

		message.id = writer->order.mappings.ids[*part];
		message.memory_start = mapping->start;
		message.memory_limit = mapping->end;
		message.file_offset = mapping->file_offset;
		TRY(add_text(writer, pprof_kind_prefix(mapping->kind, path), path,
			     &message.filename));
		TRY(add_string(writer, mapping->build_id, &message.build_id));
		message.has_functions = !details[*part].some_unnamed;
		message.has_filenames = details[*part].files;
		message.has_line_numbers = details[*part].line_numbers;
		message.has_inline_frames = details[*part].inlining;
		EMIT(writer, mapping, &message);
	}
	return NULL;
}

/* Every line of pprof needs a function. This id, after all the others, is one with no name. */
static uint64_t nameless_function(const struct writer *writer)
{
	return writer->order.functions.parts.count + 1;
}

static struct error *write_location(struct writer *writer, uint32_t part, bool *nameless_used)
{
	const struct profile_location *location = &writer->profile->locations.items[part];
	Pprof__Location message = PPROF__LOCATION__INIT;

	TRY(VECTOR_RESERVE(&writer->lines, location->line_count));
	TRY(VECTOR_RESERVE(&writer->line_pointers, location->line_count));
	message.id = writer->order.locations.ids[part];
	message.mapping_id = writer->order.mappings.ids[location->mapping];
	message.address = location->address;
	message.n_line = location->line_count;
	message.line = writer->line_pointers.items;
	for (uint32_t i = 0; i < location->line_count; i++) {
		struct profile_line from = writer->profile->lines.items[location->first_line + i];
		Pprof__Line *line = message.line[i] = &writer->lines.items[i];

		pprof__line__init(line);
		line->function_id = from.function ? writer->order.functions.ids[from.function]
						  : nameless_function(writer);
		line->line = from.line;
		*nameless_used |= !from.function;
	}
	return emit(writer, FIELD_LOCATION, &message.base);
}

static struct error *write_function(struct writer *writer, uint32_t part, uint64_t id)
{
	const struct profile_function *function = profile_function(writer->profile, part);
	Pprof__Function message = PPROF__FUNCTION__INIT;

	message.id = id;
	TRY(add_string(writer, function->name, &message.name));
	TRY(add_string(writer, function->linkage_name, &message.system_name));
	TRY(add_string(writer, function->file, &message.filename));
	message.start_line = function->start_line;
	return emit(writer, FIELD_FUNCTION, &message.base);
}

static struct error *write_code(struct writer *writer)
{
	bool nameless_used = false;

	TRY(write_mappings(writer));
	VECTOR_EACH(part, &writer->order.locations.parts)
		TRY(write_location(writer, *part, &nameless_used));
	gzip_end_block(&writer->gzip);
	VECTOR_EACH(part, &writer->order.functions.parts)
		TRY(write_function(writer, *part, writer->order.functions.ids[*part]));
	return nameless_used ? write_function(writer, 0, nameless_function(writer)) : NULL;
}

/* No less than the reader will count: a mapping may bring a string, and so may the header. */
static struct error *check_memory(const struct profile *profile)
{
	size_t parts = profile_count_parts(profile) + profile->value_types.count + 4;

	for (uint32_t i = 0; i < intern_count(&profile->mappings); i++) {
		size_t size = intern_size(&profile->strings, profile_mapping(profile, i)->path);

		parts += 2 + size * strlen("\\xff") / PROFILE_PART_SIZE;
	}
	return profile_check_memory(profile, parts);
}

static struct error *write_all(const struct profile *profile, FILE *stream, bool is_quick)
{
	AUTO(writer) writer = { .sink = { append }, .profile = profile };

	TRY(check_memory(profile));
	TRY(pprof_order_init(&writer.order, profile));
	TRY(gzip_writer_init(&writer.gzip, stream, is_quick));
	writer.string_ids = calloc(intern_count(&profile->strings), sizeof *writer.string_ids);
	if (!writer.string_ids)
		return error_no_memory();
	TRY(write_header(&writer));
	VECTOR_EACH(sample, &writer.order.samples)
		TRY(write_sample(&writer, &profile->samples.items[*sample]));
	gzip_end_block(&writer.gzip);
	TRY(write_code(&writer));
	gzip_end_block(&writer.gzip);
	VECTOR_EACH(string, &writer.strings.entries) {
		begin_field(&writer, FIELD_STRING, string->size);
		gzip_write(&writer.gzip, string->data, string->size);
	}
	if (writer.gzip.deflater.total_in + writer.gzip.waiting_size > PPROF_SIZE_LIMIT)
		return error_with_code(EFBIG, "the profile holds more than the limit of %zu MiB",
				       PPROF_SIZE_LIMIT >> 20);
	return gzip_writer_finish(&writer.gzip);
}

struct error *pprof_write(const struct profile *profile, FILE *stream)
{
	return write_all(profile, stream, false);
}

struct error *pprof_write_quickly(const struct profile *profile, FILE *stream)
{
	return write_all(profile, stream, true);
}
