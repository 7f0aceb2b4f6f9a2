/* Writes the page, with a profile's tables as JSON inside it. page/profile.js reads them. */
#include "views/html.h"

#include <inttypes.h>

#include "base/numbers.h"
#include "base/text.h"
#include "profile/timeline.h"
#include "views/html_tables.h"

/* Made by page/embed.py. */
extern const char page_before_data[], page_after_data[];

/* Five bits a character, lowest first. The upper half of the digits say that more follow. */
static void write_number(FILE *stream, uint64_t number)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_";

	for (; number >= 32; number >>= 5)
		putc(digits[32 | (number & 31)], stream);
	putc(digits[number], stream);
}

/* `columns` names each field of the table's rows, and ends in NULL. */
static void write_table(FILE *stream, const char *name, const struct intern *table,
			const char *const *columns)
{
	fprintf(stream, ",\n\"%s\":{\"count\":%" PRIu32, name, intern_count(table));
	for (size_t column = 0; columns[column]; column++) {
		fprintf(stream, ",\"%s\":\"", columns[column]);
		for (uint32_t row = 0; row < intern_count(table); row++)
			write_number(stream, ((const uint32_t *)intern_data(table, row))[column]);
		putc('"', stream);
	}
	putc('}', stream);
}

/* Most stacks directly follow their parent, so the distance back to it takes one character. */
static void write_stacks(FILE *stream, const struct intern *stacks)
{
	uint32_t count = intern_count(stacks);

	fprintf(stream, ",\n\"stacks\":{\"count\":%" PRIu32 ",\"back\":\"", count);
	for (uint32_t i = 0; i < count; i++)
		write_number(stream,
			     i - ((const struct html_stack *)intern_data(stacks, i))->parent);
	fputs("\",\"frame\":\"", stream);
	for (uint32_t i = 0; i < count; i++)
		write_number(stream, ((const struct html_stack *)intern_data(stacks, i))->frame);
	fputs("\"}", stream);
}

static void write_samples(FILE *stream, const struct html_tables *tables)
{
	fprintf(stream, ",\n\"samples\":{\"count\":%zu,\"stack\":\"", tables->samples.count);
	VECTOR_EACH(sample, &tables->samples)
		write_number(stream, sample->stack);
	fputs("\",\"thread\":\"", stream);
	VECTOR_EACH(sample, &tables->samples)
		write_number(stream, sample->thread);
	fputs("\"}", stream);
}

/* One more than each sample's time in microseconds, or 0 if it has none. */
static void write_times(FILE *stream, const struct profile *profile)
{
	uint32_t key = timeline_key(profile);

	if (!key)
		return;
	fputs(",\n\"times\":\"", stream);
	VECTOR_EACH(sample, &profile->samples) {
		int64_t time = timeline_time(profile, key, sample->labels);

		write_number(stream, time < 0 ? 0 : (uint64_t)time / TIMELINE_TICK + 1);
	}
	putc('"', stream);
}

/* A negative value has no width. The page says how many were left out. */
static void write_value_type(FILE *stream, const struct profile *profile, size_t index)
{
	const struct profile_value_type *type = &profile->value_types.items[index];
	size_t negatives = 0;

	fputs("{\"name\":", stream);
	text_write_json(stream, profile_string(profile, type->name));
	fputs(",\"unit\":", stream);
	text_write_json(stream, profile_string(profile, type->unit));
	fputs(",\"values\":\"", stream);
	VECTOR_EACH(sample, &profile->samples) {
		int64_t value = profile_values(profile, sample)[index];

		negatives += value < 0;
		write_number(stream, (uint64_t)MAX(value, 0));
	}
	fprintf(stream, "\",\"negatives\":%zu}", negatives);
}

static void write_list_item(FILE *stream, size_t index, const char *text)
{
	if (index)
		putc(',', stream);
	text_write_json(stream, text);
}

static void write_data(FILE *stream, const struct html_tables *tables, const char *title)
{
	const struct profile *profile = tables->source.profile;

	fputs("{\"title\":", stream);
	text_write_json(stream, title ? title : "");
	fprintf(stream, ",\"startTime\":%" PRId64 ",\"duration\":%" PRId64 ",\"comments\":[",
		profile->start_time, MAX(profile->duration, 0));
	for (size_t i = 0; i < profile->comments.count; i++)
		write_list_item(stream, i, profile_string(profile, profile->comments.items[i]));
	fputs("],\n\"strings\":[", stream);
	for (uint32_t i = 0; i < intern_count(&tables->strings); i++)
		write_list_item(stream, i, intern_data(&tables->strings, i));
	fprintf(stream, "],\n\"defaultType\":%zu,\"types\":[", tables->source.value_index);
	for (size_t i = 0; i < profile->value_types.count; i++) {
		fputs(i ? "," : "", stream);
		write_value_type(stream, profile, i);
	}
	putc(']', stream);
	write_table(stream, "functions", &tables->functions,
		    (const char *[]){ "name", "module", "kind", NULL });
	write_table(stream, "frames", &tables->frames,
		    (const char *[]){ "func", "inlined", "file", "line", NULL });
	write_table(
		stream, "threads", &tables->threads,
		(const char *[]){ "process", "pid", "name", "tid", "truncated", "cgroup", NULL });
	write_stacks(stream, &tables->stacks);
	write_samples(stream, tables);
	write_times(stream, profile);
	putc('}', stream);
}

struct error *html_write(const struct profile *profile, const struct view_options *options,
			 FILE *stream)
{
	AUTO(html_tables) tables = { 0 };

	TRY(html_tables_init(&tables, profile, options));
	fputs(page_before_data, stream);
	write_data(stream, &tables, options->title);
	fputs(page_after_data, stream);
	return NULL;
}
