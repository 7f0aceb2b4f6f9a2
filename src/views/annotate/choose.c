#include "views/annotate/choose.h"

#include "base/numbers.h"
#include "base/text.h"

enum {
	MOST_LISTED = 20
};

struct candidate {
	const struct frame *frame;
	int64_t self;
};

struct candidates {
	VECTOR(struct candidate) list;
};

static void candidates_deinit(struct candidates *candidates)
{
	VECTOR_DEINIT(&candidates->list);
}

static bool is_called(const struct frame *frame, const char *wanted)
{
	const char *suffix = frame_suffix(frame->kind);

	if (strncmp(wanted, frame->name, strlen(frame->name)) != 0)
		return false;
	wanted += strlen(frame->name);
	if (!strncmp(wanted, suffix, strlen(suffix)))
		wanted += strlen(suffix);
	return !*wanted ||
	       (*wanted == '@' && (!strcmp(wanted + 1, frame->binary) ||
				   !strcmp(wanted + 1, frame_base_name(frame->binary))));
}

static bool is_like(const struct frame *frame, const char *wanted)
{
	return strcasestr(frame->name, wanted);
}

static int by_function(const void *left, const void *right)
{
	const struct frame *a = ((const struct candidate *)left)->frame;
	const struct frame *b = ((const struct candidate *)right)->frame;

	return strcmp(a->name, b->name) ?: strcmp(a->binary, b->binary);
}

static int by_self(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;

	return COMPARE(b->self, a->self) ?: by_function(a, b);
}

/* One for each function that `fits`, the hottest first. */
static struct error *gather(const struct frame_table *table, const char *wanted,
			    bool (*fits)(const struct frame *, const char *),
			    struct candidates *found)
{
	const struct profile *profile = table->profile;
	AUTO(candidates) all = { 0 };

	VECTOR_EACH(frame, &table->distinct)
		TRY(VECTOR_PUSH(&all.list, (struct candidate){ .frame = frame }));
	VECTOR_EACH(sample, &profile->samples) {
		const struct frame *frames;
		size_t count;
		int64_t *self;

		if (!sample->stack || !all.list.count)
			continue;
		frames = frames_of_location(table, profile->stacks.items[sample->stack].location,
					    &count);
		self = &all.list.items[frames[count - 1].id].self;
		*self = profile_sum(*self, sample_weight(table, sample));
	}
	VECTOR_SORT(&all.list, by_function);
	VECTOR_EACH(one, &all.list) {
		struct candidate *last =
			found->list.count ? &found->list.items[found->list.count - 1] : NULL;

		if (one->frame->kind == FRAME_TRUNCATED || !fits(one->frame, wanted))
			continue;
		if (last && is_same_function(last->frame, one->frame))
			last->self = profile_sum(last->self, one->self);
		else
			TRY(VECTOR_PUSH(&found->list, *one));
	}
	VECTOR_SORT(&found->list, by_self);
	return NULL;
}

static struct error *offer(const struct candidates *found, const char *wanted, const char *problem,
			   bool needs_files)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return error_no_memory();
	fputc('\'', stream);
	text_write_terminal(stream, wanted);
	fprintf(stream, "' %s", problem);
	for (size_t i = 0; i < MIN(found->list.count, MOST_LISTED); i++) {
		fputs("\n", stream);
		text_write_terminal(stream, found->list.items[i].frame->name);
		if (needs_files) {
			fputc('@', stream);
			text_write_terminal(stream, found->list.items[i].frame->binary);
		}
	}
	if (found->list.count > MOST_LISTED)
		fprintf(stream, "\nand %zu more", found->list.count - MOST_LISTED);
	return fclose(stream) ? error_no_memory() : error_new("%s", text);
}

struct error *annotate_choose(const struct frame_table *table, const char *wanted,
			      const struct frame **chosen)
{
	AUTO(candidates) found = { 0 };

	TRY(gather(table, wanted, is_called, &found));
	if (found.list.count == 1) {
		*chosen = found.list.items[0].frame;
		return NULL;
	}
	if (found.list.count)
		return offer(&found, wanted, "is in several files; choose one of:", true);
	TRY(gather(table, wanted, is_like, &found));
	if (found.list.count)
		return offer(&found, wanted, "has no samples; these names are like it:", false);
	TRY(gather(table, "", is_like, &found));
	return offer(&found, wanted,
		     found.list.count ? "has no samples; the hottest functions are:"
				      : "has no samples, and nor has anything else",
		     false);
}
