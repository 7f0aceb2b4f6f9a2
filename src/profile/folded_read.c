#include "profile/folded_read.h"

#include <string.h>

#include "base/numbers.h"
#include "profile/limits.h"

#define DIGITS "0123456789"

/* Its 64 bits of mantissa, or more, hold every int64_t exactly. */
typedef long double count_t;
#define COUNT_LIMIT ((count_t)INT64_MAX)

enum {
	QUOTED_SIZE = 60,
	DOS_END_OF_FILE = 0x1a,
};

struct span {
	const char *start, *end;
};

struct entry {
	uint32_t stack;
	count_t count;
};

struct parser {
	struct profile *profile;
	VECTOR(struct entry) entries;
	count_t sum; /* Of the counts' sizes, so that it bounds every partial sum. */
	bool has_fractions;
	size_t lines_with_two_counts;
	/* The location in hand: a function, then the calls that were inlined into it. */
	VECTOR(struct profile_line) lines;
	enum frame_kind kind;
	uint32_t mappings[FRAME_TRUNCATED]; /* By kind. */
};

static void parser_deinit(struct parser *parser)
{
	profile_destroy(parser->profile);
	VECTOR_DEINIT(&parser->entries);
	VECTOR_DEINIT(&parser->lines);
}

static size_t span_size(struct span span)
{
	return (size_t)(span.end - span.start);
}

static bool span_is(struct span span, const char *text)
{
	return span_size(span) == strlen(text) && !memcmp(span.start, text, strlen(text));
}

static bool take_prefix(struct span *span, const char *prefix)
{
	if (span_size(*span) < strlen(prefix) || memcmp(span->start, prefix, strlen(prefix)) != 0)
		return false;
	span->start += strlen(prefix);
	return true;
}

static bool take_suffix(struct span *span, const char *suffix)
{
	size_t size = strlen(suffix);

	if (span_size(*span) < size || memcmp(span->end - size, suffix, size) != 0)
		return false;
	span->end -= size;
	return true;
}

/* Text that was pasted from a web page has no-break spaces. */
static bool take_last_blank(struct span *span)
{
	return take_suffix(span, " ") || take_suffix(span, "\t") || take_suffix(span, "\u00a0");
}

/* Files that were joined with cat have a byte order mark at each seam. */
static struct span trim(struct span span)
{
	while (take_prefix(&span, " ") || take_prefix(&span, "\t") ||
	       take_prefix(&span, "\u00a0") || take_prefix(&span, "\ufeff"))
		;
	while (take_last_blank(&span))
		;
	return span;
}

static struct span take_last_word(struct span *line)
{
	struct span word = *line;

	while (span_size(*line)) {
		word.start = line->end;
		if (take_last_blank(line))
			return word;
		word.start = --line->end;
	}
	return word;
}

static bool parse_count(struct span word, count_t *count)
{
	char text[80], *end;

	if (!span_size(word) || span_size(word) >= sizeof text)
		return false;
	memcpy(text, word.start, span_size(word));
	text[span_size(word)] = '\0';
	if (text[strspn(text, DIGITS "+-.eE")])
		return false;
	*count = strtold(text, &end);
	return !*end;
}

static struct error *explain_count(struct span word)
{
	int size = (int)MIN(span_size(word), QUOTED_SIZE);
	bool is_numeric = true;

	for (const char *at = word.start; at < word.end; at++)
		is_numeric &= strchr(DIGITS ",.'_", *at) != NULL;
	if (is_numeric)
		return error_new(
			"the count '%.*s' is not a plain number; write it like 1234 or 12.5", size,
			word.start);
	return error_new("it ends in '%.*s', not in a space and a count", size, word.end - size);
}

static struct error *end_location(struct parser *parser, uint32_t *stack)
{
	struct profile_line *lines = parser->lines.items;
	size_t count = parser->lines.count;
	uint32_t location;

	if (!count)
		return NULL;
	for (size_t i = 0; i < count / 2; i++) {
		struct profile_line outer = lines[i];

		lines[i] = lines[count - 1 - i];
		lines[count - 1 - i] = outer;
	}
	parser->lines.count = 0;
	TRY(profile_add_named_location(parser->profile, parser->mappings[parser->kind], 0, lines,
				       count, &location));
	return profile_add_stack(parser->profile, *stack, location, stack);
}

static struct error *add_frame(struct parser *parser, struct span name, uint32_t *stack)
{
	struct profile *profile = parser->profile;
	struct profile_function function = { 0 };
	struct profile_line line = { 0 };
	bool has_stem = span_size(name) > strlen("_[k]");
	uint32_t location;

	/* An inlined call with nothing to be inlined into keeps its suffix, as part of its name. */
	if (!(has_stem && parser->lines.count && take_suffix(&name, "_[i]"))) {
		TRY(end_location(parser, stack));
		if (span_is(name, PROFILE_TRUNCATED)) {
			TRY(profile_add_truncation(profile, &location));
			return profile_add_stack(profile, *stack, location, stack);
		}
		parser->kind = FRAME_NATIVE;
		if (has_stem && take_suffix(&name, "_[k]"))
			parser->kind = FRAME_KERNEL;
		else if (has_stem && take_suffix(&name, "_[j]"))
			parser->kind = FRAME_MANAGED;
	}
	TRY(intern_add(&profile->strings, name.start, span_size(name), &function.name));
	TRY(profile_add_function(profile, &function, &line.function));
	return VECTOR_PUSH(&parser->lines, line);
}

static struct error *add_stack(struct parser *parser, struct span text, uint32_t *stack)
{
	size_t depth = 0;

	while (span_size(text)) {
		const char *semicolon = memchr(text.start, ';', span_size(text));
		struct span name = trim((struct span){ text.start, semicolon ?: text.end });

		text.start = semicolon ? semicolon + 1 : text.end;
		if (!span_size(name))
			continue;
		TRY(profile_check_name(span_size(name)));
		TRY(profile_check_depth(++depth));
		TRY(add_frame(parser, name, stack));
	}
	return end_location(parser, stack);
}

/* A thread's name can start with '#' too. It is better shown than lost. */
static bool is_comment(struct span line)
{
	count_t count;

	if (!take_prefix(&line, "#"))
		return false;
	return take_prefix(&line, " ") || !memchr(line.start, ';', span_size(line)) ||
	       !parse_count(take_last_word(&line), &count);
}

static struct error *parse_line(struct parser *parser, struct span line)
{
	struct entry entry = { 0 };
	struct span word, rest;
	count_t other;

	if (memchr(line.start, 0, span_size(line)))
		return error_new("it holds a NUL byte, so the file is damaged");
	if (!span_size(line) || is_comment(line))
		return NULL;
	word = take_last_word(&line);
	if (!parse_count(word, &entry.count))
		return explain_count(word);
	parser->sum += __builtin_fabsl(entry.count);
	if (parser->sum > COUNT_LIMIT)
		return error_new("with %.*s, the counts add up to more than 2^63 - 1",
				 (int)span_size(word), word.start);
	parser->has_fractions |= entry.count != (count_t)(int64_t)entry.count;
	rest = trim(line);
	if (parse_count(take_last_word(&rest), &other) && span_size(rest) && *line.end == ' ')
		parser->lines_with_two_counts++;
	TRY(add_stack(parser, line, &entry.stack));
	TRY(profile_check_memory(parser->profile,
				 profile_count_parts(parser->profile) + parser->entries.count));
	return VECTOR_PUSH(&parser->entries, entry);
}

/* Ends of line are LF, CRLF or CR. */
static struct span take_line(struct span *text)
{
	struct span line = { text->start, text->start };

	while (line.end < text->end && *line.end != '\n' && *line.end != '\r')
		line.end++;
	text->start = line.end;
	take_prefix(text, "\r");
	take_prefix(text, "\n");
	return trim(line);
}

static struct error *add_mapping(struct parser *parser, enum frame_kind kind, const char *path)
{
	struct profile_mapping mapping = { .kind = kind };

	TRY(profile_add_string(parser->profile, path, &mapping.path));
	return profile_add_mapping(parser->profile, &mapping, &parser->mappings[kind]);
}

/* Beside a sum too large to scale, fractions are too small to see. */
static struct error *add_samples(struct parser *parser)
{
	bool scaled = parser->has_fractions && parser->sum < COUNT_LIMIT / 2 / MILLIONTHS;

	TRY(profile_add_value_type(parser->profile, "samples", scaled ? UNIT_MILLIONTHS : "count"));
	VECTOR_EACH(entry, &parser->entries) {
		count_t exact = entry->count * (scaled ? MILLIONTHS : 1);
		int64_t value = (int64_t)exact;

		value += (int64_t)((exact - (count_t)value) * 2);
		TRY(profile_add_sample(parser->profile, entry->stack, 0, &value));
	}
	return NULL;
}

struct error *folded_parse(struct bytes bytes, struct profile **profile)
{
	struct span text = { (const char *)bytes.data, (const char *)bytes.data + bytes.size };
	AUTO(parser) parser = { 0 };

	if (span_size(text) && text.end[-1] == DOS_END_OF_FILE)
		text.end--;
	TRY(profile_create(&parser.profile));
	TRY(add_mapping(&parser, FRAME_KERNEL, "[kernel.kallsyms]"));
	TRY(add_mapping(&parser, FRAME_MANAGED, "[jit]"));
	for (size_t number = 1; span_size(text); number++) {
		struct error *error = parse_line(&parser, take_line(&text));

		if (error && !error->code && !parser.entries.count)
			return error_prefix(error, "neither pprof nor folded stacks: line %zu",
					    number);
		TRY(error_prefix(error, "line %zu", number));
	}
	if (!parser.entries.count)
		return error_new("it holds only blank lines and comments");
	if (parser.entries.count > 1 && parser.lines_with_two_counts == parser.entries.count)
		return error_new(
			"every line ends in two numbers, as in a comparison of profiles; if "
			"the first belongs to a name, put a tab before the count");
	TRY(add_samples(&parser));
	*profile = TAKE(parser.profile);
	return NULL;
}
