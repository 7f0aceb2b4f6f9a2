#include "views/annotate/subject.h"

#include "base/numbers.h"
#include "views/annotate/choose.h"

enum {
	LONGEST_WHOLE_LISTING = 200,
	CONTEXT_ROWS = 4
};

static int by_address(const void *left, const void *right)
{
	const struct spot *a = left, *b = right;

	return COMPARE(a->mapping, b->mapping) ?: COMPARE(a->address, b->address);
}

struct error *subject_init(struct subject *subject, const struct profile *profile,
			   const struct view_options *view, const struct annotate_options *options)
{
	subject->options = options;
	TRY(frame_table_init(&subject->table, profile, view));
	TRY(annotate_choose(&subject->table, options->function, &subject->frame));
	for (uint32_t id = 1; id < profile->locations.count; id++) {
		const struct profile_location *location = &profile->locations.items[id];
		size_t count, i = 0;
		const struct frame *frames = frames_of_location(&subject->table, id, &count);

		while (i < count && !is_same_function(&frames[i], subject->frame))
			i++;
		if (i < count)
			TRY(VECTOR_PUSH(&subject->spots,
					(struct spot){ location->address, location->mapping, id,
						       .frame = &frames[i] }));
	}
	VECTOR_SORT(&subject->spots, by_address);
	VECTOR_EACH(sample, &profile->samples)
		subject->profile_weight = profile_sum(subject->profile_weight,
						      sample_weight(&subject->table, sample));
	TRY(subject_tally(subject, 1));
	subject->whole = subject->rows.items[0];
	return NULL;
}

void subject_deinit(struct subject *subject)
{
	frame_table_deinit(&subject->table);
	VECTOR_DEINIT(&subject->spots);
	VECTOR_DEINIT(&subject->rows);
}

struct error *subject_tally(struct subject *subject, size_t count)
{
	const struct profile *profile = subject->table.profile;
	AUTO_FREE size_t *rows = calloc(profile->locations.count, sizeof *rows); /* Plus one. */

	if (!rows)
		return error_no_memory();
	for (subject->rows.count = 0; subject->rows.count < count;)
		TRY(VECTOR_PUSH(&subject->rows, (struct tally){ 0 }));
	VECTOR_EACH(spot, &subject->spots)
		rows[spot->location] = spot->row < count ? spot->row + 1 : 0;
	VECTOR_EACH(sample, &profile->samples) {
		int64_t weight = sample_weight(&subject->table, sample);

		for (uint32_t id = sample->stack; id; id = profile->stacks.items[id].callers) {
			size_t row = rows[profile->stacks.items[id].location];
			struct tally *tally = row ? &subject->rows.items[row - 1] : NULL;

			if (!tally || tally->last == sample)
				continue;
			tally->last = sample;
			tally->total = profile_sum(tally->total, weight);
			if (id == sample->stack)
				tally->self = profile_sum(tally->self, weight);
		}
	}
	return NULL;
}

bool subject_shows(const struct subject *subject, size_t row, size_t first, size_t end)
{
	if (subject->options->shows_all || end - first <= LONGEST_WHOLE_LISTING)
		return true;
	for (size_t i = row - MIN(row - first, CONTEXT_ROWS); i < MIN(end, row + CONTEXT_ROWS + 1);
	     i++)
		if (subject->rows.items[i].total)
			return true;
	return false;
}

void subject_write_heading(const char *rest, FILE *stream)
{
	fprintf(stream, "\n%7s %9s %7s %9s  %s\n", "Self%", "Self", "Total%", "Total", rest);
}

static void write_share(const struct subject *subject, int64_t weight, FILE *stream)
{
	struct weight_text text;

	if (weight)
		fprintf(stream, "%6.2f%% %9s ", weight_share(weight, subject->whole.total),
			weight_format(&subject->table, weight, &text));
	else
		fprintf(stream, "%18s", "");
}

void subject_write_tally(const struct subject *subject, const struct tally *tally, FILE *stream)
{
	write_share(subject, tally ? tally->self : 0, stream);
	write_share(subject, tally ? tally->total : 0, stream);
	fputc(' ', stream);
}
