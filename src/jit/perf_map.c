#include "jit/perf_map.h"

#include <ctype.h>

static const char byte_order_mark[] = "\xef\xbb\xbf";

static int peek(const struct reader *line)
{
	return reader_done(line) ? 0 : line->data[line->offset];
}

static bool skip_prefix(struct reader *line, const char *prefix)
{
	size_t size = strlen(prefix);

	return reader_left(line) >= size && !memcmp(line->data + line->offset, prefix, size) &&
	       reader_take(line, size);
}

static bool skip_blanks(struct reader *line)
{
	size_t start = line->offset;

	while (isblank(peek(line)))
		line->offset++;
	return line->offset > start;
}

static bool read_field(struct reader *line, uint64_t *number)
{
	size_t start;

	if (!skip_prefix(line, "0x"))
		skip_prefix(line, "0X");
	start = line->offset;
	for (*number = 0; isxdigit(peek(line)) && !(*number >> 60); line->offset++) {
		int digit = tolower(peek(line));

		*number =
			*number << 4 | (unsigned)(isdigit(digit) ? digit - '0' : digit - 'a' + 10);
	}
	return line->offset > start && skip_blanks(line);
}

static struct error *parse_line(struct perf_map *map, struct bytes text, uint64_t time,
				struct jit_log *log)
{
	struct jit_code code = { .time = time };
	struct reader line;
	uint64_t size;

	map->line_count++;
	while (text.size && isspace(text.data[text.size - 1]))
		text.size--;
	line = reader_of(text, "line");
	skip_prefix(&line, byte_order_mark);
	skip_blanks(&line);
	if (reader_done(&line) || peek(&line) == '#')
		return NULL;
	if (!read_field(&line, &code.start) || !read_field(&line, &size) || size > UINT32_MAX ||
	    code.start + size < code.start || memchr(text.data, 0, text.size)) {
		map->first_bad_line = map->first_bad_line ?: map->line_count;
		return NULL;
	}
	code.size = (uint32_t)size;
	TRY(jit_log_add_string(log, (struct bytes){ text.data + line.offset, reader_left(&line) },
			       &code.name));
	return jit_log_add(log, code);
}

struct error *perf_map_parse(struct perf_map *map, struct bytes text, bool is_end, uint64_t time,
			     struct jit_log *log, size_t *used)
{
	for (*used = 0; *used < text.size;) {
		const uint8_t *start = text.data + *used;
		const uint8_t *end = memchr(start, '\n', text.size - *used);
		size_t size = end ? (size_t)(end + 1 - start) : text.size - *used;

		if (!end && !is_end)
			break;
		TRY(parse_line(map, (struct bytes){ start, size }, time, log));
		*used += size;
	}
	return NULL;
}
