#include "jit/jitdump.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/numbers.h"

enum {
	MAGIC = 0x4a695444,
	NEWEST_VERSION = 2, /* The number of the specification, which some writers give. */
	FILE_HEADER_SIZE = 40,
	RECORD_HEADER_SIZE = 16,
	LOAD_HEADER_SIZE = RECORD_HEADER_SIZE + 40,
	FLAG_ARCH_TIMESTAMP = 1,
	MOST_FUNCTION_LINES = 1 << 18, /* Each lookup goes through them all. */
};

enum record_type {
	CODE_LOAD,
	CODE_MOVE,
	CODE_DEBUG_INFO
};

void jitdump_deinit(struct jitdump *dump)
{
	map_deinit(&dump->codes);
	map_deinit(&dump->lines);
}

static uint64_t our_time(struct jitdump *dump, const struct jit_clock *clock, uint64_t stamp)
{
	double time = (double)stamp - (double)clock->offset;

	if (dump->counts_ticks)
		time = (double)clock->now -
		       ((double)clock->ticks - (double)stamp) * clock->tick_length;
	if (!stamp || time > (double)(clock->now + SECOND) ||
	    (dump->counts_ticks && clock->tick_length <= 0))
		dump->has_unknown_clock = true;
	return dump->has_unknown_clock ? clock->written_by : (uint64_t)MAX(time, 0);
}

static struct bytes read_name(struct reader *record)
{
	const char *text = reader_string(record);

	return (struct bytes){ (const uint8_t *)text, strlen(text) };
}

static struct error *add_code(struct jitdump *dump, struct jit_code code, uint64_t index,
			      struct jit_log *log)
{
	struct map_entry *entry;

	TRY(jit_log_add(log, code));
	TRY(map_enter(&dump->codes, index, &entry));
	entry->number = log->codes.count;
	return NULL;
}

static struct error *parse_load(struct jitdump *dump, struct reader *record, uint64_t time,
				struct jit_log *log)
{
	struct jit_code code = { .time = time };
	const struct map_entry *lines;
	uint64_t size, index;
	struct bytes name;

	reader_take(record, 16); /* pid, tid and vma */
	code.start = reader_u64(record);
	size = reader_u64(record);
	index = reader_u64(record);
	name = read_name(record);
	if (record->failed || size > UINT32_MAX || code.start + size < code.start)
		return error_new("a function's record is damaged");
	code.size = (uint32_t)size;
	if (reader_left(record) >= size)
		code.copy = dump->offset + LOAD_HEADER_SIZE + name.size + 1;
	TRY(jit_log_add_string(log, name, &code.name));
	lines = map_find(&dump->lines, code.start);
	if (lines) {
		code.first_line = (uint32_t)(lines->number >> 32);
		code.line_count = (uint32_t)lines->number;
		map_remove(&dump->lines, code.start);
	}
	return add_code(dump, code, index, log);
}

static struct error *parse_move(struct jitdump *dump, struct reader *record, uint64_t time,
				struct jit_log *log)
{
	const struct map_entry *loaded;
	uint64_t from, to, size, index;
	struct jit_code code = { 0 };

	reader_take(record, 16); /* pid, tid and vma */
	from = reader_u64(record);
	to = reader_u64(record);
	size = reader_u64(record);
	index = reader_u64(record);
	if (record->failed || size > UINT32_MAX || MAX(from, to) + size < size)
		return error_new("the record of a move is damaged");
	loaded = map_find(&dump->codes, index);
	if (loaded && log->codes.items[loaded->number - 1].start == from)
		code = log->codes.items[loaded->number - 1];
	TRY(jit_log_add(log, (struct jit_code){ from, time, .size = (uint32_t)size }));
	code.start = to;
	code.time = time;
	code.size = (uint32_t)size;
	return add_code(dump, code, index, log);
}

static struct error *parse_lines(struct jitdump *dump, struct reader *record, struct jit_log *log)
{
	uint64_t start = reader_u64(record), count = reader_u64(record), first = log->lines.count;
	struct jit_line line = { 0 };
	struct map_entry *entry;

	if (count > MOST_FUNCTION_LINES)
		return NULL;
	for (; count; count--) {
		uint64_t offset = reader_u64(record) - start;
		struct bytes file;

		line.line = reader_u32(record);
		reader_u32(record); /* discriminator */
		file = read_name(record);
		/* Only these lines are lost: the record's size still leads to the next. */
		if (record->failed)
			return NULL;
		/* The byte 0xff alone repeats the name before. */
		if (file.size != 1 || file.data[0] != 0xff)
			TRY(jit_log_add_string(log, file, &line.file));
		line.offset = (uint32_t)offset;
		if (offset <= UINT32_MAX)
			TRY(jit_log_add_line(log, line));
	}
	if (log->lines.count == first)
		return NULL;
	TRY(map_enter(&dump->lines, start, &entry));
	entry->number = first << 32 | (log->lines.count - first);
	return NULL;
}

/* Leaves `dump->offset` at 0 if the header is not all there. */
static struct error *parse_header(struct jitdump *dump, struct reader *file)
{
	uint32_t magic = reader_u32(file), version = reader_u32(file), size = reader_u32(file);

	reader_seek(file, FILE_HEADER_SIZE - 8);
	dump->counts_ticks = reader_u64(file) & FLAG_ARCH_TIMESTAMP;
	if (file->failed)
		return NULL;
	if (magic != MAGIC)
		return error_new(magic == __builtin_bswap32(MAGIC) ? "has the other byte order"
								   : "is not a jitdump file");
	if (version > NEWEST_VERSION)
		return error_new("has the unknown version %" PRIu32, version);
	if (size < FILE_HEADER_SIZE)
		return error_new("has a header of only %" PRIu32 " bytes", size);
	reader_seek(file, size);
	dump->offset = file->failed ? 0 : size;
	return NULL;
}

static struct error *parse_record(struct jitdump *dump, uint32_t type, struct reader record,
				  const struct jit_clock *clock, struct jit_log *log)
{
	uint64_t stamp = reader_u64(&record);

	switch (type) {
	case CODE_LOAD:
		return parse_load(dump, &record, our_time(dump, clock, stamp), log);
	case CODE_MOVE:
		return parse_move(dump, &record, our_time(dump, clock, stamp), log);
	case CODE_DEBUG_INFO:
		return parse_lines(dump, &record, log);
	default:
		return NULL;
	}
}

struct error *jitdump_parse(struct jitdump *dump, struct bytes data, const struct jit_clock *clock,
			    struct jit_log *log)
{
	struct reader file = reader_of(data, "jitdump");

	if (!dump->offset)
		TRY(parse_header(dump, &file));
	while (reader_left(&file) >= RECORD_HEADER_SIZE) {
		uint32_t type = reader_u32(&file), size = reader_u32(&file);
		struct error *error;

		/* Zeros are room that the writer has made and not yet filled. */
		if ((!type && !size) || size > reader_left(&file) + 8)
			break;
		if (size < RECORD_HEADER_SIZE)
			error = error_new("a record has the size %" PRIu32, size);
		else
			error = parse_record(dump, type, reader_slice(&file, size - 8), clock, log);
		log->is_timed = !dump->has_unknown_clock;
		TRY(error_prefix(error, "at %#" PRIx64, dump->offset));
		dump->offset += size;
	}
	return NULL;
}
