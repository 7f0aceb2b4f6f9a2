/* The listing by source line. */
#include <sys/stat.h>

#include "base/numbers.h"
#include "base/text.h"
#include "views/annotate/source_file.h"
#include "views/annotate/subject.h"

enum {
	LARGEST_SOURCE = 64 << 20,
	WIDEST_LINE = 200,
	LINES_AROUND = 2
};

struct source {
	char *text;
	VECTOR(char *) lines;
	time_t modified;
};

static void source_deinit(struct source *source)
{
	free(source->text);
	VECTOR_DEINIT(&source->lines);
}

static struct error *source_init(struct source *source, const char *program, const char *path)
{
	AUTO_FD fd = -1;
	struct stat status;
	ssize_t size;

	TRY(source_file_open(program, path, &fd));
	if (fstat(fd, &status) || status.st_size > LARGEST_SOURCE)
		return error_new("%s: is too large", path);
	source->modified = status.st_mtime;
	source->text = calloc((size_t)status.st_size + 1, 1);
	if (!source->text)
		return error_no_memory();
	size = read(fd, source->text, (size_t)status.st_size);
	for (char *rest = size > 0 ? source->text : NULL; rest && *rest;)
		TRY(VECTOR_PUSH(&source->lines, strsep(&rest, "\n")));
	return NULL;
}

static void write_text(const char *line, FILE *stream)
{
	char text[WIDEST_LINE + 1];
	size_t size = 0;

	for (; *line && strcmp(line, "\r") != 0 && size < WIDEST_LINE; line++) {
		do
			text[size++] = (char)(*line == '\t' ? ' ' : *line);
		while (*line == '\t' && size % 4);
	}
	text[size] = 0;
	fputs(size ? "  " : "", stream);
	text_write_terminal(stream, text);
}

/* Gives the spots of `file` the row of their line, and finds the range of those lines. */
static void assign_rows(struct subject *subject, const char *file, struct map *rows,
			uint32_t *lowest, uint32_t *highest)
{
	VECTOR_EACH(spot, &subject->spots) {
		const struct map_entry *row = map_find(rows, spot->frame->line);

		spot->row = row && !strcmp(spot->frame->file, file) ? row->number : SIZE_MAX;
		if (!spot->frame->line || strcmp(spot->frame->file, file) != 0)
			continue;
		*lowest = MIN(*lowest, spot->frame->line);
		*highest = MAX(*highest, spot->frame->line);
	}
}

struct line_list {
	VECTOR(uint32_t) numbers;
	struct map rows; /* From a number to its place among them. */
};

static void line_list_deinit(struct line_list *list)
{
	VECTOR_DEINIT(&list->numbers);
	map_deinit(&list->rows);
}

static int by_number(const void *left, const void *right)
{
	return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static struct error *add_line(struct line_list *list, uint32_t number)
{
	if (map_find(&list->rows, number))
		return NULL;
	TRY(map_put(&list->rows, number, NULL));
	return VECTOR_PUSH(&list->numbers, number);
}

/* The sampled lines of `file`, and those of its text that lie between and around them. */
static struct error *list_lines(struct subject *subject, const char *file, size_t text_lines,
				struct line_list *list)
{
	uint32_t lowest = UINT32_MAX, highest = 0;

	assign_rows(subject, file, &list->rows, &lowest, &highest);
	VECTOR_EACH(spot, &subject->spots)
		if (!strcmp(spot->frame->file, file))
			TRY(add_line(list, spot->frame->line));
	for (uint32_t line = lowest - MIN(lowest - 1, LINES_AROUND);
	     line <= MIN(text_lines, (size_t)highest + LINES_AROUND); line++)
		TRY(add_line(list, line));
	VECTOR_SORT(&list->numbers, by_number);
	for (size_t row = 0; row < list->numbers.count; row++)
		map_find(&list->rows, list->numbers.items[row])->number = row;
	assign_rows(subject, file, &list->rows, &lowest, &highest);
	return subject_tally(subject, list->numbers.count);
}

static const char *program_naming(const struct subject *subject, const char *file)
{
	const struct profile *profile = subject->table.profile;

	VECTOR_EACH(spot, &subject->spots)
		if (spot->mapping && !strcmp(spot->frame->file, file))
			return profile_string(profile,
					      profile_mapping(profile, spot->mapping)->path);
	return "";
}

static struct error *write_file(struct subject *subject, const char *file, FILE *stream)
{
	int64_t start_time = subject->table.profile->start_time;
	AUTO(line_list) list = { 0 };
	AUTO(source) source = { 0 };
	struct error *absent = source_init(&source, program_naming(subject, file), file);
	bool was_shown = true;

	subject_write_heading(" Line  Source", stream);
	subject_write_tally(subject, NULL, stream);
	text_write_terminal(stream, absent ? absent->message : file);
	if (start_time && source.modified > start_time / 1000000000)
		fputs(" (changed since the recording)", stream);
	fputc('\n', stream);
	error_destroy(absent);
	TRY(list_lines(subject, file, source.lines.count, &list));
	for (size_t row = 0; row < list.numbers.count; row++) {
		uint32_t line = list.numbers.items[row];
		bool is_shown = subject_shows(subject, row, 0, list.numbers.count);

		if (is_shown || was_shown)
			subject_write_tally(subject, &subject->rows.items[row], stream);
		if (is_shown && line)
			fprintf(stream, "%5u", line);
		else if (is_shown || was_shown)
			fputs(is_shown ? "    ?" : "  ...", stream);
		if (is_shown && line && line <= source.lines.count)
			write_text(source.lines.items[line - 1], stream);
		if (is_shown || was_shown)
			fputc('\n', stream);
		was_shown = is_shown;
	}
	return NULL;
}

struct error *annotate_lines(struct subject *subject, FILE *stream)
{
	AUTO(intern) files = { 0 };
	uint32_t id;

	VECTOR_EACH(spot, &subject->spots)
		if (*spot->frame->file)
			TRY(intern_add(&files, spot->frame->file, strlen(spot->frame->file), &id));
	if (!intern_count(&files))
		fputs("\nThe profile has no source lines for it.\n", stream);
	for (id = 0; id < intern_count(&files); id++)
		TRY(write_file(subject, intern_data(&files, id), stream));
	return NULL;
}
