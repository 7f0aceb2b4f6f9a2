#include "views/speedscope.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "profile/timeline.h"
#include "views/frames.h"

struct thread {
	uint32_t id; /* In the order of first appearance. */
	const char *name;
	int64_t tid, weight;
	size_t entry_count;
};

struct entry {
	const struct profile_sample *sample;
	uint32_t thread;
	int64_t time;
};

struct exporter {
	struct frame_table table;
	struct intern thread_keys;
	VECTOR(struct thread) threads;
	VECTOR(struct entry) entries;
	VECTOR(uint32_t) locations;
};

static void exporter_deinit(struct exporter *exporter)
{
	frame_table_deinit(&exporter->table);
	intern_deinit(&exporter->thread_keys);
	VECTOR_DEINIT(&exporter->threads);
	VECTOR_DEINIT(&exporter->entries);
	VECTOR_DEINIT(&exporter->locations);
}

static struct error *add_sample(struct exporter *exporter, const struct profile_sample *sample,
				uint32_t time_key)
{
	const struct profile *profile = exporter->table.profile;
	struct {
		const char *name;
		int64_t tid;
	} key = { sample_comm(profile, sample),
		  profile_find_label(profile, sample->labels, LABEL_TID).number };
	struct entry entry = { sample, 0, timeline_time(profile, time_key, sample->labels) };
	struct thread *thread;

	TRY(intern_add(&exporter->thread_keys, &key, sizeof key, &entry.thread));
	if (entry.thread == exporter->threads.count)
		TRY(VECTOR_PUSH(
			&exporter->threads,
			(struct thread){ .id = entry.thread, .name = key.name, .tid = key.tid }));
	thread = &exporter->threads.items[entry.thread];
	thread->weight = profile_sum(thread->weight, sample_weight(&exporter->table, sample));
	thread->entry_count++;
	return VECTOR_PUSH(&exporter->entries, entry);
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(b->weight, a->weight) : COMPARE(a->id, b->id);
}

static int compare_entries(const void *left, const void *right, void *context)
{
	const struct entry *a = left, *b = right;
	const struct thread *threads = context;
	int order = compare_threads(&threads[a->thread], &threads[b->thread]);

	order = order ? order : COMPARE(a->time, b->time);
	return order ? order : COMPARE(a->sample, b->sample);
}

static struct error *write_name(FILE *stream, const char *name, const char *suffix)
{
	AUTO_FREE char *text = NULL;

	if (asprintf(&text, "%s%s", name, suffix) < 0)
		return error_no_memory();
	fputs("\"name\":", stream);
	text_write_json(stream, text);
	return NULL;
}

static struct error *write_frames(const struct frame_table *table, FILE *stream)
{
	VECTOR_EACH(frame, &table->distinct) {
		const char *file = *frame->file ? frame->file : frame->binary;

		fputs(frame->id ? ",\n{" : "\n{", stream);
		TRY(write_name(stream, frame->name, frame_suffix(frame->kind)));
		if (*file) {
			fputs(",\"file\":", stream);
			text_write_json(stream, file);
		}
		if (table->with_lines && frame->line)
			fprintf(stream, ",\"line\":%" PRIu32, frame->line);
		fputc('}', stream);
	}
	return NULL;
}

static struct error *write_stack(struct exporter *exporter, uint32_t stack, FILE *stream)
{
	const struct profile_stack *stacks = exporter->table.profile->stacks.items;
	const char *separator = "";

	for (; stack; stack = stacks[stack].callers)
		TRY(VECTOR_PUSH(&exporter->locations, stacks[stack].location));
	fputc('[', stream);
	while (exporter->locations.count) {
		uint32_t location = exporter->locations.items[--exporter->locations.count];
		size_t count;
		const struct frame *frames = frames_of_location(&exporter->table, location, &count);

		for (size_t i = 0; i < count; i++, separator = ",")
			fprintf(stream, "%s%" PRIu32, separator, frames[i].id);
	}
	fputc(']', stream);
	return NULL;
}

static const char *known_unit(const char *unit)
{
	static const char *const known[] = { "nanoseconds", "microseconds", "milliseconds",
					     "seconds", "bytes" };

	for (size_t i = 0; i < ARRAY_COUNT(known); i++)
		if (!strcmp(unit, known[i]))
			return unit;
	return "none";
}

static struct error *write_thread(struct exporter *exporter, const struct thread *thread,
				  const struct entry *entries, FILE *stream)
{
	const struct frame_table *table = &exporter->table;
	struct weight_text weight;
	char tid[24] = "";

	if (thread->tid)
		snprintf(tid, sizeof tid, " %" PRId64, thread->tid);
	fputs("{\"type\":\"sampled\",", stream);
	TRY(write_name(stream, *thread->name ? thread->name : table->value_name, tid));
	fprintf(stream, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%s,\n\"samples\":[",
		known_unit(table->value_unit), weight_number(table, thread->weight, &weight));
	for (size_t i = 0; i < thread->entry_count; i++) {
		fputs(i ? ",\n" : "", stream);
		TRY(write_stack(exporter, entries[i].sample->stack, stream));
	}
	fputs("],\n\"weights\":[", stream);
	for (size_t i = 0; i < thread->entry_count; i++)
		fprintf(stream, "%s%s", i ? "," : "",
			weight_number(table, sample_weight(table, entries[i].sample), &weight));
	fputs("]}", stream);
	return NULL;
}

struct error *speedscope_write(const struct profile *profile, const struct view_options *options,
			       FILE *stream)
{
	AUTO(exporter) exporter = { 0 };
	uint32_t time_key = timeline_key(profile);
	size_t written = 0;

	TRY(frame_table_init(&exporter.table, profile, options));
	VECTOR_EACH(sample, &profile->samples)
		if (sample_weight(&exporter.table, sample) > 0)
			TRY(add_sample(&exporter, sample, time_key));
	if (exporter.entries.count)
		qsort_r(exporter.entries.items, exporter.entries.count, sizeof(struct entry),
			compare_entries, exporter.threads.items);
	VECTOR_SORT(&exporter.threads, compare_threads);

	fputs("{\"$schema\":\"https://www.speedscope.app/file-format-schema.json\","
	      "\"exporter\":\"unspool\",\"activeProfileIndex\":0,",
	      stream);
	TRY(write_name(stream, options->title ? options->title : "Profile", ""));
	fputs(",\n\"shared\":{\"frames\":[", stream);
	TRY(write_frames(&exporter.table, stream));
	fputs("]},\n\"profiles\":[", stream);
	VECTOR_EACH(thread, &exporter.threads) {
		fputs(written ? ",\n" : "\n", stream);
		TRY(write_thread(&exporter, thread, exporter.entries.items + written, stream));
		written += thread->entry_count;
	}
	fputs("]}\n", stream);
	return NULL;
}
