#include "cli/top/draw.h"

#include <curses.h>
#include <inttypes.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cli/top/terminal.h"

enum {
	LINE_TITLE,
	LINE_COUNTS,
	LINE_CHAIN,
	LINE_HEADINGS,
	LINE_FIRST_ROW,
};

enum {
	SHARES_WIDTH = 18,
	FILE_WIDTH = 20,
	/* A narrower screen has no column for files. */
	WIDTH_WITH_FILES = 64,
};

static const char *const help[] = {
	"Up Down j k    move; also PageUp, PageDown, Home (g) and End (G)",
	"Enter Right l  open the callers of this function, and then theirs",
	"Tab            callees instead of callers, and back",
	"Left Esc h     end the search, or go back",
	"s t n f        sort by self, total, name or file",
	"/              search names and files",
	"p Space        pause; samples are dropped meanwhile",
	"w              a longer window: 2 s, 10 s, 1 min, 10 min",
	"r              forget the samples so far",
	"o              the command's output, and warnings",
	"Ctrl-L         redraw",
	"q              quit",
	"",
	"Self is time in the function itself, and Total includes what it calls.",
	"Every share is of all the samples in the window.",
};

struct text {
	char text[512];
};

int live_visible_rows(void)
{
	return MAX(1, LINES - LINE_FIRST_ROW - 1);
}

static double share(const struct live *live, uint64_t samples)
{
	return live->tally.samples ? 100.0 * (double)samples / (double)live->tally.samples : 0;
}

static const char *file_of(const struct live_function *function)
{
	const char *binary = live_function_binary(function);

	if (function->kind == LIVE_KIND_PROCESS)
		return "[process]";
	return *binary && function->kind != FRAME_TRUNCATED ? frame_base_name(binary) : "-";
}

static const char *suffix_of(const struct live_function *function)
{
	return function->kind == LIVE_KIND_PROCESS ? "" : frame_suffix(function->kind);
}

static const char *counts_of(const struct live *live, struct text *line)
{
	const struct live_tally *tally = &live->tally;
	char truncated[32] = "", lost[32] = "";

	if (tally->truncated)
		snprintf(truncated, sizeof truncated, ", %.1f%% truncated",
			 share(live, tally->truncated));
	if (live->lost)
		snprintf(lost, sizeof lost, ", %" PRIu64 " lost", live->lost);
	snprintf(line->text, sizeof line->text, "%" PRIu64 " samples in %.1f s (window %g s)%s%s",
		 tally->samples, (double)tally->covered / SECOND, (double)live->window / SECOND,
		 truncated, lost);
	return line->text;
}

/* Does nothing on a screen that lacks the line. */
static void put_line(int line, const char *text)
{
	if (move(line, 0) != ERR)
		terminal_put(text, COLS);
}

/* The end of a long chain matters most, so its start gives way. */
static void draw_chain(const struct live *live)
{
	size_t first = live->chain.count - 1, width = 0;
	struct text line;

	snprintf(line.text, sizeof line.text, "%6.2f%%  %6.2f%%  %s of ",
		 share(live, live->tally.chain_self), share(live, live->tally.chain_total),
		 live->callees ? "Callees" : "Callers");
	put_line(LINE_CHAIN, line.text);
	for (size_t i = live->chain.count; i-- > 0; first = (int)width < COLS - 34 ? i : first)
		width +=
			strlen(((const struct live_function *)live->chain.items[i].data)->text) + 4;
	terminal_put(first ? "..." : "", COLS);
	for (size_t i = first; i < live->chain.count && getcury(stdscr) == LINE_CHAIN; i++) {
		if (i)
			terminal_put(live->callees ? " -> " : " <- ", COLS - 1);
		terminal_put(((const struct live_function *)live->chain.items[i].data)->text,
			     COLS - 1);
	}
}

static int name_column(void)
{
	return SHARES_WIDTH + (COLS >= WIDTH_WITH_FILES ? FILE_WIDTH + 2 : 0);
}

static void draw_cells(int line, const char *shares, const char *file, const char *name,
		       const char *suffix)
{
	put_line(line, shares);
	if (COLS >= WIDTH_WITH_FILES && move(line, SHARES_WIDTH) != ERR)
		terminal_put(file, SHARES_WIDTH + FILE_WIDTH);
	if (move(line, name_column()) == ERR)
		return;
	terminal_put(name, COLS - 1 - (int)strlen(suffix));
	terminal_put(suffix, COLS);
}

static void draw_headings(const struct live *live)
{
	struct text shares;

	snprintf(shares.text, sizeof shares.text, "%7s  %7s",
		 live->order == BY_SELF ? "*Self%" : "Self%",
		 live->order == BY_TOTAL ? "*Total%" : "Total%");
	draw_cells(LINE_HEADINGS, shares.text, live->order == BY_FILE ? "*File" : "File",
		   live->order == BY_NAME ? "*Function" : "Function", "");
	mvchgat(LINE_HEADINGS, 0, -1, A_BOLD | A_UNDERLINE, 0, NULL);
}

static const char *why_empty(const struct live *live)
{
	if (!live->tally.samples)
		return "No samples yet: the target has used no CPU time in this window.";
	if (live->search[0])
		return "Nothing matches the search.";
	return live->callees ? "No callees." : "No callers.";
}

static void draw_table(struct live *live)
{
	size_t visible = (size_t)live_visible_rows(), count = live->tally.rows.count;

	live->first_row = MIN(live->first_row, MIN(live->cursor, MAX(count, visible) - visible));
	if (live->cursor >= live->first_row + visible)
		live->first_row = live->cursor + 1 - visible;
	if (live->chain.count)
		draw_chain(live);
	draw_headings(live);
	if (!count)
		put_line(LINE_FIRST_ROW, why_empty(live));
	for (size_t i = live->first_row; i < MIN(count, live->first_row + visible); i++) {
		const struct live_row *row = &live->tally.rows.items[i];
		int line = LINE_FIRST_ROW + (int)(i - live->first_row);
		struct text shares;

		snprintf(shares.text, sizeof shares.text, "%6.2f%%  %6.2f%%",
			 share(live, row->self), share(live, row->total));
		draw_cells(line, shares.text, file_of(row->function), row->function->text,
			   suffix_of(row->function));
		if (i == live->cursor)
			mvchgat(line, 0, -1, A_REVERSE, 0, NULL);
	}
}

static void draw_output(const char *output)
{
	const char *end = output + strlen(output), *start;
	int lines = 0;

	if (!*output)
		put_line(LINE_HEADINGS, "No output so far.");
	for (start = end; start > output && lines < LINES - LINE_HEADINGS - 1; lines++) {
		const char *newline = memrchr(output, '\n', (size_t)(start - 1 - output));

		start = newline ? newline + 1 : output;
	}
	for (int i = 0; i < lines; i++) {
		int length = (int)strcspn(start, "\n");
		struct text line;

		snprintf(line.text, sizeof line.text, "%.*s", length, start);
		put_line(LINE_HEADINGS + i, line.text);
		start += length + (start[length] != '\0');
	}
}

static void draw_footer(const struct live *live)
{
	struct text line;

	if (live->page != PAGE_TABLE)
		snprintf(line.text, sizeof line.text, "Any key goes back");
	else if (live->is_typing || live->search[0])
		snprintf(line.text, sizeof line.text, "/%s%s  (%zu found; Esc clears)",
			 live->search, live->is_typing ? "_" : "", live->tally.rows.count);
	else
		snprintf(line.text, sizeof line.text,
			 "? help  Enter callers  s/t sort  / search  p pause  w window  r reset  "
			 "q quit");
	move(LINES - 1, 0);
	clrtoeol();
	put_line(LINES - 1, line.text);
}

void live_draw(struct live *live)
{
	struct text line;

	erase();
	snprintf(line.text, sizeof line.text, "unspool top%s: %s",
		 live->is_paused ? " (paused)" : "", live->title);
	put_line(LINE_TITLE, line.text);
	mvchgat(LINE_TITLE, 0, -1, A_BOLD, 0, NULL);
	put_line(LINE_COUNTS, counts_of(live, &line));
	if (live->output_lines && getcury(stdscr) == LINE_COUNTS) {
		snprintf(line.text, sizeof line.text, "; lines of output (o): %" PRIu64,
			 live->output_lines);
		terminal_put(line.text, COLS);
	}
	if (live->page == PAGE_TABLE)
		draw_table(live);
	else if (live->page == PAGE_OUTPUT)
		draw_output(live->output ?: "");
	for (size_t i = 0; live->page == PAGE_HELP && i < ARRAY_COUNT(help); i++)
		put_line(LINE_HEADINGS + (int)i, help[i]);
	draw_footer(live);
	refresh();
}

void live_write(const struct live *live, size_t most_rows, FILE *stream)
{
	struct text line;

	fprintf(stream, "%s\n", counts_of(live, &line));
	if (live->tally.rows.count)
		fprintf(stream, "\n  Self%%   Total%%  %-*s  Function\n", FILE_WIDTH, "File");
	for (size_t i = 0; i < MIN(most_rows, live->tally.rows.count); i++) {
		const struct live_row *row = &live->tally.rows.items[i];

		fprintf(stream, "%6.2f%%  %6.2f%%  %-*s  ", share(live, row->self),
			share(live, row->total), FILE_WIDTH,
			text_for_terminal(line.text, FILE_WIDTH + 1, file_of(row->function)));
		text_write_terminal(stream, row->function->text);
		fprintf(stream, "%s\n", suffix_of(row->function));
	}
}
