#include "views/folded.h"

#include <string.h>

#include "base/numbers.h"
#include "base/text.h"
#include "profile/limits.h"
#include "views/frames.h"

struct folded_line {
	const uint32_t *words; /* Leaf first. */
	size_t count;
	int64_t value;
};

/* Lines are lists of numbered words: as text, deep C++ stacks would take fifty times the memory. */
struct folder {
	struct frame_table table;
	struct intern words, stacks;
	VECTOR(uint32_t) frame_words; /* By frame id. */
	struct map comm_words;	      /* By the address of the name. */
	VECTOR(uint32_t) stack;
	VECTOR(struct folded_line) lines; /* By number in `stacks`, until they are sorted. */
};

static void folder_deinit(struct folder *folder)
{
	frame_table_deinit(&folder->table);
	intern_deinit(&folder->words);
	intern_deinit(&folder->stacks);
	map_deinit(&folder->comm_words);
	free(folder->frame_words.items);
	free(folder->stack.items);
	free(folder->lines.items);
}

static struct error *add_word(struct folder *folder, const char *name, const char *suffix,
			      uint32_t *word)
{
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	FILE *stream = open_memstream(&text, &size);

	if (!stream)
		return error_no_memory();
	text_write_folded(stream, name);
	fputs(suffix, stream);
	if (fclose(stream) || !text)
		return error_no_memory();
	return intern_add(&folder->words, text, size, word);
}

static struct error *push_comm(struct folder *folder, const char *comm)
{
	struct map_entry *entry = map_find(&folder->comm_words, (uintptr_t)comm);
	uint32_t word = 0;

	if (!entry) {
		TRY(add_word(folder, comm, "", &word));
		TRY(map_enter(&folder->comm_words, (uintptr_t)comm, &entry));
		entry->number = word;
	}
	return VECTOR_PUSH(&folder->stack, (uint32_t)entry->number);
}

static struct error *fold_sample(struct folder *folder, const struct profile_sample *sample)
{
	const struct profile *profile = folder->table.profile;
	const struct profile_stack *stacks = profile->stacks.items;
	const char *comm = sample_comm(profile, sample);
	int64_t *value;
	uint32_t id;

	folder->stack.count = 0;
	for (uint32_t stack = sample->stack; stack; stack = stacks[stack].callers) {
		size_t count;
		const struct frame *frames =
			frames_of_location(&folder->table, stacks[stack].location, &count);

		while (count--)
			TRY(VECTOR_PUSH(&folder->stack,
					folder->frame_words.items[frames[count].id]));
	}
	/* Other tools' profiles name no threads. In ours, a thread can have an empty name. */
	if (*comm || !sample->stack ||
	    profile_find_label(profile, sample->labels, LABEL_THREAD).key)
		TRY(push_comm(folder, *comm ? comm : "[unknown]"));

	TRY(intern_add(&folder->stacks, folder->stack.items, folder->stack.count * sizeof id, &id));
	if (id == folder->lines.count)
		TRY(VECTOR_PUSH(&folder->lines,
				(struct folded_line){ .words = intern_data(&folder->stacks, id),
						      .count = folder->stack.count }));
	value = &folder->lines.items[id].value;
	*value = profile_sum(*value, sample_weight(&folder->table, sample));
	return NULL;
}

/* As strcmp() would order the joined words. No word holds a ';'. */
static int compare_lines(const void *left, const void *right, void *words)
{
	const struct folded_line *a = left, *b = right;
	size_t a_left = a->count, b_left = b->count;

	while (a_left && b_left) {
		const unsigned char *a_text = intern_data(words, a->words[--a_left]);
		const unsigned char *b_text = intern_data(words, b->words[--b_left]);

		if (a_text == b_text)
			continue;
		for (; *a_text == *b_text; a_text++)
			b_text++;
		return (*a_text || !a_left ? *a_text : ';') - (*b_text || !b_left ? *b_text : ';');
	}
	return COMPARE(a_left, b_left);
}

static int64_t microseconds(int64_t nanoseconds)
{
	return nanoseconds / 1000 + nanoseconds % 1000 / 500;
}

struct error *folded_write(const struct profile *profile, const struct view_options *options,
			   FILE *stream)
{
	AUTO(folder) folder = { 0 };
	struct weight_text number;
	bool is_time;

	TRY(frame_table_init(&folder.table, profile, options));
	TRY(profile_check_tree(profile, sample_process));
	VECTOR_EACH(frame, &folder.table.distinct) {
		uint32_t word = 0;

		TRY(add_word(&folder, frame->name, frame_suffix(frame->kind), &word));
		TRY(VECTOR_PUSH(&folder.frame_words, word));
	}
	VECTOR_EACH(sample, &profile->samples)
		TRY(fold_sample(&folder, sample));
	if (folder.lines.count)
		qsort_r(folder.lines.items, folder.lines.count, sizeof *folder.lines.items,
			compare_lines, &folder.words);

	is_time = !strcmp(folder.table.value_unit, "nanoseconds");
	VECTOR_EACH(line, &folder.lines) {
		if (!line->value || ferror(stream))
			continue;
		for (size_t i = line->count; i-- > 0;) {
			fputs(intern_data(&folder.words, line->words[i]), stream);
			fputc(i ? ';' : ' ', stream);
		}
		fprintf(stream, "%s\n",
			weight_number(&folder.table,
				      is_time ? microseconds(line->value) : line->value, &number));
	}
	return NULL;
}
