#include "views/top.h"

#include <inttypes.h>
#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "views/frames.h"

enum {
	FILE_COLUMN_LIMIT = 28
};

struct top_row {
	const struct frame *frame;
	int64_t self, total;
	const struct profile_sample *last_sample; /* So that recursion counts once. */
};

struct cut {
	const char *reason;
	int64_t weight;
};

struct top {
	struct frame_table table;
	VECTOR(struct top_row) rows; /* By frame id, until they are sorted. */
	VECTOR(struct cut) cuts;
	struct map cut_index; /* From a reason to its position in `cuts` plus one. */
	int64_t total;
};

struct cell {
	char text[FILE_COLUMN_LIMIT + 1];
};

static void top_deinit(struct top *top)
{
	frame_table_deinit(&top->table);
	map_deinit(&top->cut_index);
	free(top->rows.items);
	free(top->cuts.items);
}

static void count_frames(struct top *top, const struct profile_sample *sample, int64_t weight)
{
	const struct profile_stack *stacks = top->table.profile->stacks.items;
	bool is_leaf = true;

	for (uint32_t stack = sample->stack; stack; stack = stacks[stack].callers) {
		size_t count;
		const struct frame *frames =
			frames_of_location(&top->table, stacks[stack].location, &count);

		for (; count--; is_leaf = false) {
			struct top_row *row = &top->rows.items[frames[count].id];

			if (is_leaf)
				row->self = profile_sum(row->self, weight);
			if (row->last_sample != sample)
				row->total = profile_sum(row->total, weight);
			row->last_sample = sample;
		}
	}
}

static struct error *count_cut(struct top *top, const struct profile_sample *sample, int64_t weight)
{
	const struct profile *profile = top->table.profile;
	struct profile_label label = profile_find_label(profile, sample->labels, LABEL_TRUNCATED);
	struct map_entry *entry;
	struct cut *cut;

	if (!label.key)
		return NULL;
	TRY(map_enter(&top->cut_index, label.text, &entry));
	if (!entry->number) {
		TRY(VECTOR_PUSH(&top->cuts,
				(struct cut){ .reason = profile_string(profile, label.text) }));
		entry->number = top->cuts.count;
	}
	cut = &top->cuts.items[entry->number - 1];
	cut->weight = profile_sum(cut->weight, weight);
	return NULL;
}

static int compare_rows(const void *left, const void *right)
{
	const struct top_row *a = left, *b = right;
	int order = COMPARE(b->self, a->self);

	order = order ? order : COMPARE(b->total, a->total);
	order = order ? order : strcmp(a->frame->name, b->frame->name);
	order = order ? order : strcmp(a->frame->binary, b->frame->binary);
	return order ? order : COMPARE(a->frame->kind, b->frame->kind);
}

static int compare_cuts(const void *left, const void *right)
{
	const struct cut *a = left, *b = right;

	return a->weight != b->weight ? COMPARE(b->weight, a->weight)
				      : strcmp(a->reason, b->reason);
}

static struct error *count_samples(struct top *top)
{
	size_t kept = 0;

	TRY(VECTOR_RESERVE(&top->rows, top->table.distinct.count));
	VECTOR_EACH(frame, &top->table.distinct)
		top->rows.items[top->rows.count++] = (struct top_row){ .frame = frame };
	VECTOR_EACH(sample, &top->table.profile->samples) {
		int64_t weight = sample_weight(&top->table, sample);

		top->total = profile_sum(top->total, weight);
		count_frames(top, sample, weight);
		TRY(count_cut(top, sample, weight));
	}
	VECTOR_EACH(row, &top->rows)
		if (row->self || row->total)
			top->rows.items[kept++] = *row;
	top->rows.count = kept;
	VECTOR_SORT(&top->rows, compare_rows);
	VECTOR_SORT(&top->cuts, compare_cuts);
	return NULL;
}

static const char *format_file(const struct frame *frame, struct cell *cell)
{
	bool has_file = *frame->binary && frame->kind != FRAME_TRUNCATED;

	return text_for_terminal(cell->text, sizeof cell->text,
				 has_file ? frame_base_name(frame->binary) : "-");
}

static void write_summary(const struct top *top, FILE *stream)
{
	struct weight_text cell;

	write_headline(&top->table, top->total, stream);
	VECTOR_EACH(cut, &top->cuts) {
		fprintf(stream,
			"%s (%.2f%%) truncated: ", weight_format(&top->table, cut->weight, &cell),
			weight_share(cut->weight, top->total));
		text_write_terminal(stream, cut->reason);
		fputc('\n', stream);
	}
}

static int widen(int width, const char *text)
{
	return MAX(width, (int)strlen(text));
}

static void write_rows(const struct top *top, size_t count, FILE *stream)
{
	int weight_width = widen(0, "Total"), file_width = widen(0, "File");
	struct weight_text self, total;
	struct cell file;

	for (const struct top_row *row = top->rows.items; row < top->rows.items + count; row++) {
		weight_width = widen(weight_width, weight_format(&top->table, row->self, &self));
		weight_width = widen(weight_width, weight_format(&top->table, row->total, &total));
		file_width = widen(file_width, format_file(row->frame, &file));
	}
	fprintf(stream, "\n  Self%%  %*s   Total%%  %*s  %-*s  Function\n", weight_width, "Self",
		weight_width, "Total", file_width, "File");
	for (const struct top_row *row = top->rows.items; row < top->rows.items + count; row++) {
		fprintf(stream, "%6.2f%%  %*s  %6.2f%%  %*s  %-*s  ",
			weight_share(row->self, top->total), weight_width,
			weight_format(&top->table, row->self, &self),
			weight_share(row->total, top->total), weight_width,
			weight_format(&top->table, row->total, &total), file_width,
			format_file(row->frame, &file));
		text_write_terminal(stream, row->frame->name);
		fprintf(stream, "%s\n", frame_suffix(row->frame->kind));
	}
}

struct error *top_write(const struct profile *profile, const struct view_options *options,
			FILE *stream)
{
	AUTO(top) top = { 0 };
	size_t shown;

	TRY(frame_table_init(&top.table, profile, options));
	TRY(count_samples(&top));
	write_summary(&top, stream);
	shown = options->limit ? MIN(options->limit, top.rows.count) : top.rows.count;
	if (shown)
		write_rows(&top, shown, stream);
	if (shown < top.rows.count)
		fprintf(stream, "and %zu more; --limit 0 shows all\n", top.rows.count - shown);
	return NULL;
}
