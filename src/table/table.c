#include "table/table.h"

#include <errno.h>
#include <sys/mman.h>

#include "base/cleanup.h"
#include "base/numbers.h"
#include "table/pack.h"

/* Rows further apart than this go in different spans, so that the index stays small. */
#define SPAN_GAP (UINT64_C(1) << 20)

enum {
	NO_RULE = 0
}; /* The packed rule for the gaps. The set's rule n is packed rule n + 1. */

struct builder {
	uint32_t *words;
	size_t used;
	VECTOR(uint32_t) index;
	/* Of the span being written: */
	uint64_t base;
	size_t first_bucket;
};

void table_deinit(struct table *table)
{
	if (table->words)
		munmap(table->words, table->size);
	VECTOR_DEINIT(&table->spans);
	intern_deinit(&table->expressions);
	*table = (struct table){ 0 };
}

uint64_t table_footprint(const struct table *table)
{
	uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);

	/* The map's header has a page to itself. */
	return table->size ? align_up(table->size, page) + page : 0;
}

static void write_rules(struct builder *builder, const struct row_set *set)
{
	uint32_t count = intern_count(&set->rules);
	uint64_t packed = packed_of_kind(PACKED_NONE);

	memcpy(builder->words, &packed, sizeof packed);
	builder->used = align_up(2 * ((uint64_t)count + 1), TABLE_GENERAL_WORDS);
	for (uint32_t i = 0; i < count; i++) {
		packed = rule_pack(row_set_rule(set, i));
		if (packed_kind(packed) == PACKED_GENERAL) {
			struct general_rule general = general_rule_of(row_set_rule(set, i));

			memcpy(builder->words + builder->used, &general, sizeof general);
			packed |= (uint64_t)builder->used << 32;
			builder->used += TABLE_GENERAL_WORDS;
		}
		memcpy(builder->words + 2 * ((size_t)i + 1), &packed, sizeof packed);
	}
}

/* Moves the open bucket to the next page. Copies of the entry before it fill the room it leaves. */
static void move_bucket(struct builder *builder)
{
	uint32_t *first = &builder->index.items[builder->index.count - 1];
	size_t count = builder->used - *first;

	memcpy(builder->words + builder->used, builder->words + *first, count * sizeof(uint32_t));
	for (size_t i = *first; i < builder->used; i++)
		builder->words[i] = builder->words[*first - 1];
	/* Empty buckets before it move too, so that the copies join the bucket they came from. */
	for (uint32_t old = *first; first >= builder->index.items && *first == old; first--)
		*first = (uint32_t)builder->used;
	builder->used += count;
}

static ALWAYS_INLINE void add_entry(struct builder *builder, uint64_t address, uint32_t rule)
{
	uint64_t offset = address - builder->base;
	size_t bucket = builder->first_bucket + (offset >> TABLE_BUCKET_BITS);

	while (builder->index.count <= bucket)
		builder->index.items[builder->index.count++] = (uint32_t)builder->used;
	if (builder->used % TABLE_PAGE_WORDS == 0 && builder->index.items[bucket] != builder->used)
		move_bucket(builder);
	builder->words[builder->used++] = (uint32_t)offset << TABLE_RULE_BITS | rule;
}

static uint64_t end_of(const struct row *row)
{
	return row->start + row->size;
}

static struct error *write_span(struct builder *builder, const struct row *rows, size_t count,
				struct table *table)
{
	uint64_t base = align_down(rows->start, TABLE_BUCKET_BYTES), covered = rows->start;
	uint64_t buckets = ((end_of(&rows[count - 1]) - base) >> TABLE_BUCKET_BITS) + 1;
	uint32_t rule = NO_RULE;

	TRY(VECTOR_RESERVE(&builder->index, buckets + 1));
	TRY(VECTOR_PUSH(&table->spans, (struct table_span){ base, (uint32_t)builder->index.count,
							    (uint32_t)buckets }));
	builder->base = base;
	builder->first_bucket = builder->index.count;
	for (const struct row *row = rows; row < rows + count; covered = end_of(row++)) {
		if (row->start > covered)
			add_entry(builder, covered, rule = NO_RULE);
		if (row->rule + 1U != rule)
			add_entry(builder, row->start, rule = row->rule + 1U);
	}
	add_entry(builder, covered, NO_RULE);
	return NULL;
}

static size_t span_length(const struct row *rows, size_t count)
{
	size_t length = 1;

	while (length < count && rows[length].start - end_of(&rows[length - 1]) < SPAN_GAP)
		length++;
	return length;
}

/* An upper bound. Only the pages that get written take memory. */
static uint64_t most_bytes(const struct row_set *set)
{
	const struct row *rows = set->rows.items;
	uint64_t words = ((uint64_t)intern_count(&set->rules) + 2) * (2 + TABLE_GENERAL_WORDS);

	for (size_t at = 0, length; at < set->rows.count; at += length) {
		length = span_length(rows + at, set->rows.count - at);
		words += (end_of(&rows[at + length - 1]) - rows[at].start) / TABLE_BUCKET_BYTES + 4;
	}
	/* An entry for each row and each gap, and at worst as much again in moved buckets. */
	return align_up((words + 4 * (uint64_t)set->rows.count + TABLE_PAGE_WORDS) * 4,
			TABLE_PAGE_BYTES);
}

static struct error *fill(const struct row_set *set, struct table *table, size_t *bytes)
{
	struct builder builder = { .words = table->words };
	struct error *error = NULL;

	write_rules(&builder, set);
	/* What applies before a span's first entry is the entry before it. */
	builder.words[builder.used++] = NO_RULE;
	for (size_t at = 0, length; at < set->rows.count && !error; at += length) {
		length = span_length(set->rows.items + at, set->rows.count - at);
		error = write_span(&builder, set->rows.items + at, length, table);
	}
	if (!error)
		error = VECTOR_PUSH(&builder.index, (uint32_t)builder.used);
	if (!error) {
		memcpy(builder.words + builder.used, builder.index.items, 4 * builder.index.count);
		VECTOR_EACH(span, &table->spans)
			span->index += (uint32_t)builder.used;
		*bytes = align_up(4 * (builder.used + builder.index.count), TABLE_PAGE_BYTES);
	}
	VECTOR_DEINIT(&builder.index);
	return error;
}

struct error *table_build(const struct row_set *rows, struct table *table)
{
	AUTO(table) built = { .size = most_bytes(rows), .row_count = rows->rows.count };
	size_t bytes = 0;
	void *memory;

	if (built.size > TABLE_MAX_BYTES || intern_count(&rows->rules) >= TABLE_RULE_MASK)
		return error_with_code(E2BIG,
				       "%zu rows and %u rules are over a table's limit of 1 GiB",
				       rows->rows.count, intern_count(&rows->rules));
	memory = mmap(NULL, built.size, PROT_READ | PROT_WRITE,
		      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (memory == MAP_FAILED)
		return error_no_memory();
	built.words = memory;
	TRY(fill(rows, &built, &bytes));
	/* The machine's pages may be larger than a table's, and munmap does not round a start. */
	if (mremap(memory, built.size, bytes, 0) == MAP_FAILED)
		return error_no_memory();
	built.size = bytes;
	for (uint32_t i = 0, id; i < intern_count(&rows->expressions); i++)
		TRY(intern_add(&built.expressions, intern_data(&rows->expressions, i),
			       intern_size(&rows->expressions, i), &id));
	*table = built;
	built = (struct table){ 0 };
	return NULL;
}

struct region table_region(const struct table *table, uint64_t start, uint64_t end, uint64_t bias)
{
	size_t next = VECTOR_UPPER_BOUND(&table->spans, base, start - bias);
	uint64_t size = MIN(end - start, UINT32_MAX);
	struct region region = { .start = start };

	/* Addresses before the first span can share its region: they fall in no bucket. */
	if (next == 0 && table->spans.count)
		next = 1;
	if (next < table->spans.count)
		size = MIN(size, table->spans.items[next].base - (start - bias));
	if (next) {
		const struct table_span *span = &table->spans.items[next - 1];

		region.base = span->base + bias;
		region.index = span->index;
		region.buckets = span->buckets;
	}
	region.size = (uint32_t)size;
	return region;
}
