/* All that goes to stderr, so that messages and the progress line do not run into each other. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cli/cli.h"

#define ERASE_TO_END "\033[K"
#define SAVE_CURSOR "\0337"
#define RESTORE_CURSOR "\0338"
#define GO_TO_COLUMN "\033[%zuG"

enum {
	WARNINGS_SHOWN = 20
};

static struct {
	bool showing_progress;
	uint64_t warning_hashes[WARNINGS_SHOWN];
	size_t warning_count, hidden_warnings;
} console;

void cli_clear_progress(void)
{
	if (console.showing_progress) {
		fputs(ERASE_TO_END, stderr);
		fflush(stderr);
	}
	console.showing_progress = false;
}

__attribute__((format(printf, 2, 0))) static void print_line(const char *lead, const char *format,
							     va_list arguments)
{
	char *text;

	if (vasprintf(&text, format, arguments) < 0)
		text = NULL;
	cli_clear_progress();
	fputs(lead, stderr);
	text_write_terminal(stderr, text ? text : "out of memory");
	fputc('\n', stderr);
	free(text);
}

void cli_note(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line("unspool: ", format, arguments);
	va_end(arguments);
}

void cli_detail(const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	print_line("  ", format, arguments);
	va_end(arguments);
}

int cli_error(struct error *error)
{
	if (!error)
		return EXIT_SUCCESS;
	cli_note("%s", error->message);
	error_destroy(error);
	return EXIT_FAILURE;
}

int cli_usage_error(const char *subcommand, struct error *error)
{
	cli_note("%s; see `unspool %s%s--help`", error->message, subcommand ? subcommand : "",
		 subcommand ? " " : "");
	error_destroy(error);
	return EXIT_USAGE;
}

static void report_warning(void *context, const char *message)
{
	uint64_t hash = hash_bytes(message, strlen(message));

	(void)context;
	for (size_t i = 0; i < console.warning_count; i++)
		if (console.warning_hashes[i] == hash)
			return;
	if (console.warning_count == WARNINGS_SHOWN) {
		console.hidden_warnings++;
		return;
	}
	console.warning_hashes[console.warning_count++] = hash;
	cli_note("%s", message);
}

const struct warnings cli_warnings = { .report = report_warning };

void cli_finish_warnings(void)
{
	if (console.hidden_warnings)
		cli_note("further warnings not shown: %zu", console.hidden_warnings);
	console.hidden_warnings = 0;
}

void cli_renew_warnings(void)
{
	cli_finish_warnings();
	console.warning_count = 0;
}

bool cli_has_progress(void)
{
	const char *terminal = getenv("TERM");

	return tcgetpgrp(STDERR_FILENO) == getpgrp() &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}

/* Editors, pagers and line editors switch line mode off, and the screen is then theirs. */
static bool terminal_is_in_line_mode(void)
{
	struct termios modes;

	return tcgetattr(STDERR_FILENO, &modes) == 0 && (modes.c_lflag & ICANON);
}

void cli_progress(bool shared, const char *format, ...)
{
	char text[256];
	size_t columns = 80;
	struct winsize window;
	va_list arguments;

	if (!cli_has_progress() || (shared && !terminal_is_in_line_mode())) {
		console.showing_progress = false;
		return;
	}
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
		columns = window.ws_col;
	/* A line that wraps cannot be erased. */
	va_start(arguments, format);
	vsnprintf(text, MIN(sizeof text, columns), format, arguments);
	va_end(arguments);
	if (shared)
		fprintf(stderr, ERASE_TO_END SAVE_CURSOR GO_TO_COLUMN "%s" RESTORE_CURSOR,
			columns - strlen(text), text);
	else
		fprintf(stderr, "\r%s" ERASE_TO_END "\r", text);
	fflush(stderr);
	console.showing_progress = true;
}
