#include "rows/go/table.h"

#define MAGIC_1_18 UINT32_C(0xfffffff0)
#define MAGIC_1_20 UINT32_C(0xfffffff1)

enum {
	PART_COUNT = 5,
	INDEX_ENTRY_BYTES = 8,
	INLINED_SERIES = 2, /* PCDATA_InlTreeIndex */
	INLINE_TREE = 3,    /* FUNCDATA_InlTree */
};

bool go_table_has_header(struct bytes bytes)
{
	struct reader reader = reader_of(bytes, "");
	uint32_t magic = reader_u32(&reader);
	uint16_t padding = reader_u16(&reader);
	uint8_t quantum = reader_u8(&reader), pointer_size = reader_u8(&reader);

	return bytes.size >= GO_HEADER_BYTES && (magic == MAGIC_1_18 || magic == MAGIC_1_20) &&
	       !padding && (quantum == 1 || quantum == 2 || quantum == 4) && pointer_size == 8;
}

/* Leaves out an unfinished last string, so that every offset leads to a NUL. */
static void trim_strings(struct bytes *strings)
{
	while (strings->size && strings->data[strings->size - 1])
		strings->size--;
}

struct error *go_table_init(struct go_table *table, struct bytes bytes, uint64_t text)
{
	struct bytes *parts[PART_COUNT] = { &table->names, &table->units, &table->files,
					    &table->values, &table->functions };
	struct reader reader = reader_of(bytes, "Go's PC table");
	uint64_t count, start;

	*table = (struct go_table){ .text = text };
	if (!go_table_has_header(bytes))
		return reader_error(&reader, "not in a format of Go 1.18 or later");
	if (text > INT64_MAX)
		return reader_error(&reader, "its code is at an impossible address");
	table->is_before_1_20 = reader_u32(&reader) == MAGIC_1_18;
	reader_u16(&reader);
	table->quantum = reader_u8(&reader);
	reader_u8(&reader);
	count = reader_u64(&reader);
	reader_take(&reader, 16); /* The number of files, and a field that Go 1.26 leaves empty. */
	start = reader_u64(&reader);
	for (size_t i = 0; i < PART_COUNT; i++) {
		uint64_t end = i + 1 < PART_COUNT ? reader_u64(&reader) : bytes.size;

		if (start > end || end > bytes.size)
			return reader_error(&reader, "its parts overlap or leave the table");
		*parts[i] = (struct bytes){ bytes.data + start, end - start };
		start = end;
	}
	/* The index ends with the address at which the last function does. */
	if (count >= table->functions.size / INDEX_ENTRY_BYTES || count >= UINT32_MAX)
		return reader_error(&reader, "it has no room for its functions");
	trim_strings(&table->names);
	trim_strings(&table->files);
	table->count = (uint32_t)count;
	return NULL;
}

static uint32_t word_at(struct bytes bytes, uint64_t offset)
{
	struct reader reader = reader_of(bytes, "");
	uint32_t word;

	reader_seek(&reader, offset);
	word = reader_u32(&reader);
	return reader.failed ? UINT32_MAX : word;
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
	return table->text + word_at(table->functions, index * INDEX_ENTRY_BYTES);
}

static const char *string_at(struct bytes strings, uint32_t offset)
{
	if (offset >= strings.size || !strings.data[offset] || (offset && strings.data[offset - 1]))
		return NULL;
	return (const char *)strings.data + offset;
}

const char *go_table_name(const struct go_table *table, uint32_t offset)
{
	return string_at(table->names, offset);
}

const char *go_table_file(const struct go_table *table, const struct go_function *function,
			  int32_t number)
{
	if (number < 0)
		return NULL;
	return string_at(table->files,
			 word_at(table->units, 4 * ((uint64_t)function->unit + (uint64_t)number)));
}

bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *function)
{
	struct reader reader = reader_of(table->functions, "");
	uint64_t series_count, data_count, arrays;

	*function = (struct go_function){ .end = start_of(table, (uint64_t)index + 1),
					  .inline_tree = UINT32_MAX };
	reader_seek(&reader, word_at(table->functions, (uint64_t)index * INDEX_ENTRY_BYTES + 4));
	function->start = table->text + reader_u32(&reader);
	function->name = go_table_name(table, reader_u32(&reader));
	reader_take(&reader, 8); /* The size of the arguments, and where deferred calls run. */
	function->heights = reader_u32(&reader);
	function->files = reader_u32(&reader);
	function->lines = reader_u32(&reader);
	series_count = reader_u32(&reader);
	function->unit = reader_u32(&reader);
	if (!table->is_before_1_20)
		function->start_line = reader_u32(&reader);
	reader_u8(&reader); /* Its funcID, whose numbering changes between releases. */
	function->flags = reader_u8(&reader);
	reader_u8(&reader);
	data_count = reader_u8(&reader);
	arrays = reader.offset;
	reader_take(&reader, 4 * (series_count + data_count));
	if (series_count > INLINED_SERIES && data_count > INLINE_TREE) {
		function->inlined =
			word_at(table->functions, arrays + UINT64_C(4) * INLINED_SERIES);
		function->inline_tree =
			word_at(table->functions, arrays + 4 * (series_count + INLINE_TREE));
	}
	return !reader.failed && function->name && function->start == start_of(table, index) &&
	       function->start <= function->end;
}

bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function)
{
	uint32_t low = 0, high = table->count;

	while (low < high) {
		uint32_t middle = low + (high - low) / 2;

		if (start_of(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && go_table_function(table, low - 1, function) && address < function->end;
}

struct go_series go_series_of(const struct go_table *table, const struct go_function *function,
			      uint32_t series)
{
	struct go_series result = { .reader = reader_of(table->values, ""),
				    .start = function->start,
				    .end = function->start,
				    .limit = function->end,
				    .value = -1,
				    .quantum = table->quantum };

	reader_seek(&result.reader, series);
	if (!series)
		reader_fail(&result.reader);
	return result;
}

bool go_series_next(struct go_series *series)
{
	bool is_first = series->start == series->end;
	uint32_t change = (uint32_t)reader_uleb(&series->reader);
	uint64_t size = (uint64_t)(uint32_t)reader_uleb(&series->reader) * series->quantum;

	if ((!change && !is_first) || !size || size > series->limit - series->end) {
		reader_fail(&series->reader);
		return false;
	}
	/* The lowest bit of a change is its sign. */
	series->value = (int32_t)((uint32_t)series->value + (change >> 1 ^ -(change & 1)));
	series->start = series->end;
	series->end += size;
	return true;
}

int32_t go_series_seek(struct go_series *series, uint64_t address)
{
	while (address >= series->end)
		if (!go_series_next(series))
			return -1;
	return address >= series->start ? series->value : -1;
}
