#include "jit/log.h"

#include <errno.h>

#include "base/numbers.h"

/* Code is filed by its start, in the smallest size of bucket that is as large as itself. */
enum {
	SMALLEST_SHIFT = 8,
	LARGEST_SHIFT = 32,
	SHIFT_STEP = 4,
	MOST_STEPS = 1 << 14, /* Of one search, so that no file can make it slow. */
	MOST_CODES = 4 << 20,
	MOST_LINES = 16 << 20,
	MOST_STRINGS = 4 << 20,
	MOST_STRING_BYTES = 256 << 20,
};

void jit_log_deinit(struct jit_log *log)
{
	VECTOR_DEINIT(&log->codes);
	VECTOR_DEINIT(&log->lines);
	intern_deinit(&log->strings);
	map_deinit(&log->buckets);
}

struct error *jit_log_add_string(struct jit_log *log, struct bytes text, uint32_t *id)
{
	size_t size = strnlen((const char *)text.data, MIN(text.size, JIT_LONGEST_NAME));
	uint32_t count = intern_count(&log->strings);

	*id = 0;
	if (!size)
		return NULL;
	if (log->string_bytes > MOST_STRING_BYTES || count == MOST_STRINGS)
		return error_with_code(EFBIG, "has more than %d names, or %d MiB of them",
				       MOST_STRINGS, MOST_STRING_BYTES >> 20);
	TRY(intern_add(&log->strings, text.data, size, id));
	if ((*id)++ == count)
		log->string_bytes += size;
	return NULL;
}

struct error *jit_log_add_line(struct jit_log *log, struct jit_line line)
{
	if (log->lines.count == MOST_LINES)
		return error_with_code(EFBIG, "has more than %d source lines", MOST_LINES);
	log->has_early_line |= line.offset < JIT_LINE_BIAS;
	return VECTOR_PUSH(&log->lines, line);
}

static uint64_t bucket_key(uint64_t index, unsigned shift)
{
	return index << SMALLEST_SHIFT | shift;
}

struct error *jit_log_add(struct jit_log *log, struct jit_code code)
{
	unsigned shift = SMALLEST_SHIFT;
	struct map_entry *bucket;

	if (log->codes.count == MOST_CODES)
		return error_with_code(EFBIG, "has more than %d functions", MOST_CODES);
	while (code.size > UINT64_C(1) << shift)
		shift += SHIFT_STEP;
	TRY(map_enter(&log->buckets, bucket_key(code.start >> shift, shift), &bucket));
	code.previous = (uint32_t)bucket->number;
	TRY(VECTOR_PUSH(&log->codes, code));
	bucket->number = log->codes.count;
	log->bucket_sizes |= UINT64_C(1) << shift;
	return NULL;
}

struct search {
	uint64_t address, from, until;
	uint32_t before, after; /* The last code by `from`, and one that came by `until`. */
	unsigned steps;
	bool is_unsure;
};

static void search_bucket(const struct jit_log *log, uint64_t key, struct search *search)
{
	const struct map_entry *bucket = map_find(&log->buckets, key);

	for (uint32_t number = bucket ? (uint32_t)bucket->number : 0; number > search->before;
	     number = log->codes.items[number - 1].previous) {
		const struct jit_code *code = &log->codes.items[number - 1];

		if (++search->steps > MOST_STEPS) {
			search->is_unsure = true;
			return;
		}
		if (search->address - code->start >= code->size || code->time > search->until)
			continue;
		if (code->time <= search->from)
			search->before = number;
		else if (!search->after)
			search->after = number;
		else
			search->is_unsure |= code->name != log->codes.items[search->after - 1].name;
	}
}

static struct search search_log(const struct jit_log *log, uint64_t address, uint64_t from,
				uint64_t until)
{
	struct search search = { address, from, .until = until };

	for (unsigned shift = SMALLEST_SHIFT; shift <= LARGEST_SHIFT; shift += SHIFT_STEP) {
		if (!(log->bucket_sizes >> shift & 1))
			continue;
		search_bucket(log, bucket_key(address >> shift, shift), &search);
		search_bucket(log, bucket_key((address >> shift) - 1, shift), &search);
	}
	return search;
}

uint32_t jit_log_latest(const struct jit_log *log, uint64_t address, uint64_t time)
{
	return search_log(log, address, time, time).before;
}

const struct jit_code *jit_log_find(const struct jit_log *log, uint64_t address, uint64_t from,
				    uint64_t until, bool *is_listed)
{
	/* With no times, code may have run for any time before it was written down. */
	struct search search = search_log(log, address, from, log->is_timed ? until : UINT64_MAX);
	const struct jit_code *code;

	*is_listed = search.before || search.after || search.is_unsure;
	if (!*is_listed || search.is_unsure)
		return NULL;
	code = &log->codes.items[(search.before ?: search.after) - 1];
	if (search.after && code->name != log->codes.items[search.after - 1].name)
		return NULL;
	return code->name ? code : NULL;
}

struct jit_line jit_log_line(const struct jit_log *log, const struct jit_code *code,
			     uint64_t address)
{
	/* A writer that adds no bias has, somewhere, a line near the start of a function. */
	uint64_t offset = address - code->start + (log->has_early_line ? 0 : JIT_LINE_BIAS);
	const struct jit_line *best = NULL, *lines;

	if (!code->line_count)
		return (struct jit_line){ 0 };
	lines = log->lines.items + code->first_line;
	for (const struct jit_line *line = lines; line < lines + code->line_count; line++)
		if (line->offset <= offset && (!best || line->offset >= best->offset))
			best = line;
	return best ? *best : (struct jit_line){ .file = lines->file };
}
