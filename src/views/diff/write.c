#include "views/diff/write.h"

#include <math.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "views/svg.h"

enum {
	/* Before, after and their difference, for self and for total. */
	COLUMNS = 6,
	ROWS_ON_A_PAGE = 500,
};

enum {
	GREY = 0xe4e3e1,
	LIGHT_RED = 0xf6aa9e,
	RED = 0xc4231c,
	LIGHT_BLUE = 0xa3c6f2,
	BLUE = 0x1c56b8,
};

static const char *const headings[COLUMNS] = { "Self before",  "after", "change ",
					       "Total before", "after", "change " };

struct cell {
	char text[48];
};

struct line {
	char text[256];
};

static const char *format_side(const struct diff *diff, const struct change *change, int side,
			       struct cell *cell)
{
	struct weight_text weight;

	if (diff->options->absolute)
		snprintf(cell->text, sizeof cell->text, "%s",
			 weight_format(&diff->tables[side], change->weights[side], &weight));
	else
		snprintf(cell->text, sizeof cell->text, "%.2f%%", diff_measure(diff, change, side));
	return cell->text;
}

static const char *format_delta(const struct diff *diff, const struct change *change,
				struct cell *cell)
{
	int64_t delta = change->weights[AFTER] - change->weights[BEFORE];
	char mark = change->is_marked ? '*' : ' ';
	struct weight_text weight;

	if (diff->options->absolute)
		snprintf(cell->text, sizeof cell->text, "%s%s%c", delta < 0 ? "" : "+",
			 weight_format(&diff->tables[AFTER], delta, &weight), mark);
	else
		snprintf(cell->text, sizeof cell->text, "%+.2f%c", diff_delta(diff, change), mark);
	return cell->text;
}

static const struct change *change_in(const struct diff_function *function, int column)
{
	return column < COLUMNS / 2 ? &function->self : &function->total;
}

static bool is_delta(int column)
{
	return column % (COLUMNS / 2) > AFTER;
}

static const char *format_cell(const struct diff *diff, const struct diff_function *function,
			       int column, struct cell *cell)
{
	if (is_delta(column))
		return format_delta(diff, change_in(function, column), cell);
	return format_side(diff, change_in(function, column), column % (COLUMNS / 2), cell);
}

static const char *presence(const struct change *total)
{
	if (!total->weights[BEFORE] == !total->weights[AFTER])
		return "";
	return total->weights[AFTER] ? " (only after)" : " (only before)";
}

static const char *describe_side(const struct diff *diff, int side, struct line *line)
{
	const struct frame_table *table = &diff->tables[side];
	const int64_t *wholes = diff->nodes[0].weights;
	struct cell duration = { "" }, growth = { "" };
	struct weight_text weight;

	if (table->profile->duration > 0)
		snprintf(duration.text, sizeof duration.text, " in %.2f s",
			 (double)table->profile->duration / SECOND);
	if (side == AFTER && diff->options->absolute)
		snprintf(growth.text, sizeof growth.text, ", %+.1f%%",
			 weight_share(wholes[AFTER] - wholes[BEFORE], wholes[BEFORE]));
	snprintf(line->text, sizeof line->text, "%s %.40s%s%s",
		 weight_format(table, wholes[side], &weight), table->value_name, duration.text,
		 growth.text);
	return line->text;
}

static const char *describe_marks(const struct diff *diff, struct line *line)
{
	if (!diff->is_tested)
		return "Nothing is marked: the test for noise needs samples of equal weight.";
	snprintf(line->text, sizeof line->text,
		 "* marks a change beyond sampling noise: %zu of %zu functions.",
		 diff->marked_functions, diff->functions.count);
	return line->text;
}

static void write_summary(const struct diff *diff, void (*write_text)(FILE *, const char *),
			  FILE *stream)
{
	struct line line;

	for (int side = BEFORE; side <= AFTER; side++) {
		fputs(side == BEFORE ? "Before: " : "After:  ", stream);
		write_text(stream, diff->options->names[side]);
		fputs(", ", stream);
		write_text(stream, describe_side(diff, side, &line));
		fputc('\n', stream);
	}
	fprintf(stream, "%s\n", describe_marks(diff, &line));
}

static size_t rows_shown(const struct diff *diff, size_t limit)
{
	return limit ? MIN(limit, diff->functions.count) : diff->functions.count;
}

struct error *diff_write_table(const struct diff *diff, FILE *stream)
{
	const struct diff_function *rows = diff->functions.items;
	size_t shown = rows_shown(diff, diff->options->limit);
	int widths[COLUMNS];
	struct cell cell;

	write_summary(diff, text_write_terminal, stream);
	fputc('\n', stream);
	for (int column = 0; column < COLUMNS; column++) {
		size_t width = strlen(headings[column]);

		for (size_t i = 0; i < shown; i++) {
			format_cell(diff, &rows[i], column, &cell);
			width = MAX(width, strlen(cell.text));
		}
		widths[column] = (int)width;
		fprintf(stream, "%*s  ", widths[column], headings[column]);
	}
	fputs("Function\n", stream);
	for (size_t i = 0; i < shown; i++) {
		for (int column = 0; column < COLUMNS; column++)
			fprintf(stream, "%*s  ", widths[column],
				format_cell(diff, &rows[i], column, &cell));
		text_write_terminal(stream, rows[i].name);
		fprintf(stream, "%s%s\n", frame_suffix(rows[i].kind), presence(&rows[i].total));
	}
	if (shown < diff->functions.count)
		fprintf(stream, "and %zu more; --limit 0 shows all\n",
			diff->functions.count - shown);
	return NULL;
}

static uint32_t blend(uint32_t from, uint32_t to, double part)
{
	uint32_t colour = 0;

	for (int shift = 0; shift < 24; shift += 8)
		colour |= (uint32_t)lround((from >> shift & 0xff) * (1 - part) +
					   (to >> shift & 0xff) * part)
			  << shift;
	return colour;
}

/* The colour is deepest for what is on one side only. */
static uint32_t fill_by_change(const void *context, uint32_t id)
{
	const struct diff *diff = context;
	const struct change *change = &diff->nodes[id];
	double before = diff_measure(diff, change, BEFORE),
	       after = diff_measure(diff, change, AFTER);

	if (before == after || (diff->is_tested && !change->is_marked))
		return GREY;
	if (after > before)
		return blend(LIGHT_RED, RED, 1 - before / after);
	return blend(LIGHT_BLUE, BLUE, 1 - after / before);
}

static void describe_change(const void *context, uint32_t id, char *text, size_t size)
{
	const struct diff *diff = context;
	const struct change *change = &diff->nodes[id];
	const char *verdict = change->is_marked ? "beyond noise" : "within noise";
	struct cell before, after;

	snprintf(text, size, "%s before, %s after, %s", format_side(diff, change, BEFORE, &before),
		 format_side(diff, change, AFTER, &after),
		 diff->is_tested ? verdict : "not tested");
}

struct error *diff_write_svg(const struct diff *diff, FILE *stream)
{
	const struct svg_key legend[] = {
		{ "more", LIGHT_RED },
		{ "only after", RED },
		{ "less", LIGHT_BLUE },
		{ "only before", BLUE },
		{ diff->is_tested ? "within sampling noise" : "equal (noise was not tested)",
		  GREY },
		{ 0 },
	};
	struct line before, after;
	char subtitle[3 * sizeof(struct line)];

	snprintf(subtitle, sizeof subtitle, "Before: %s. After: %s. A width is the mean of two %s.",
		 describe_side(diff, BEFORE, &before), describe_side(diff, AFTER, &after),
		 diff->options->absolute ? "amounts" : "shares");
	return svg_draw(&diff->tree,
			&(struct svg_style){ .title = diff->options->title,
					     .subtitle = subtitle,
					     .legend = legend,
					     .fill = fill_by_change,
					     .describe = describe_change,
					     .context = diff },
			stream);
}

/* A page takes the picture without its XML declaration. */
static struct error *embed_svg(const struct diff *diff, FILE *stream)
{
	AUTO_FREE char *picture = NULL;
	size_t size;
	FILE *memory = open_memstream(&picture, &size);
	struct error *error;

	if (!memory)
		return error_no_memory();
	error = diff_write_svg(diff, memory);
	if (fclose(memory) != 0 && !error)
		error = error_no_memory();
	TRY(error);
	fputs(strstr(picture, "<svg") ?: "", stream);
	return NULL;
}

static void write_html_row(const struct diff *diff, const struct diff_function *function,
			   FILE *stream)
{
	struct cell cell;

	fputs("<tr>", stream);
	for (int column = 0; column < COLUMNS; column++) {
		const struct change *change = change_in(function, column);
		const char *tag =
			diff_delta(diff, change) > 0 ? "<td class=more>" : "<td class=less>";

		fprintf(stream, "%s%s", is_delta(column) && change->is_marked ? tag : "<td>",
			format_cell(diff, function, column, &cell));
	}
	fputs("<td>", stream);
	text_write_xml(stream, function->name);
	fprintf(stream, "%s<i>%s</i>\n", frame_suffix(function->kind), presence(&function->total));
}

struct error *diff_write_html(const struct diff *diff, FILE *stream)
{
	size_t shown = rows_shown(diff, diff->options->limit ?: ROWS_ON_A_PAGE);

	fputs("<!DOCTYPE html>\n<html lang=en>\n<meta charset=utf-8>\n"
	      "<meta name=viewport content=\"width=device-width\">\n<title>",
	      stream);
	text_write_xml(stream, diff->options->title);
	fprintf(stream,
		"</title>\n<style>\n"
		"body { font: 13px Menlo, Consolas, 'DejaVu Sans Mono', monospace; color: #23170c;"
		" background: #fff }\n"
		"svg { width: 100%%; max-width: 1600px; height: auto }\n"
		"pre, table { margin: 12px; font: inherit; border-collapse: collapse }\n"
		"th, td { padding: 2px 10px; text-align: right; white-space: pre }\n"
		"th { position: sticky; top: 0; background: #%06x }\n"
		"tr > :last-child { text-align: left; white-space: normal; overflow-wrap: anywhere "
		"}\n"
		"tr:hover { background: #f4f3f1 }\n"
		".more { color: #%06x; font-weight: bold }\n"
		".less { color: #%06x; font-weight: bold }\n"
		"</style>\n",
		GREY, RED, BLUE);
	TRY(embed_svg(diff, stream));
	fputs("<pre>", stream);
	write_summary(diff, text_write_xml, stream);
	fputs("</pre>\n<table>\n<tr>", stream);
	for (int column = 0; column < COLUMNS; column++)
		fprintf(stream, "<th>%s", headings[column]);
	fputs("<th>Function\n", stream);
	for (size_t i = 0; i < shown; i++)
		write_html_row(diff, &diff->functions.items[i], stream);
	fputs("</table>\n", stream);
	if (shown < diff->functions.count)
		fprintf(stream, "<pre>and %zu more; --limit sets how many</pre>\n",
			diff->functions.count - shown);
	return NULL;
}
