/* All that goes to stderr, so that messages and the progress line do not run into each other. */
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/numbers.h"
#include "base/text.h"
#include "cli/cli.h"

#define ERASE_LINE "\r\033[K"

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
		fputs(ERASE_LINE, stderr);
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

bool cli_has_progress(void)
{
	const char *terminal = getenv("TERM");

	return tcgetpgrp(STDERR_FILENO) == getpgrp() &&
	       !(terminal && strcmp(terminal, "dumb") == 0);
}

void cli_progress(const char *format, ...)
{
	char text[256];
	size_t room = sizeof text;
	struct winsize window;
	va_list arguments;

	if (!cli_has_progress()) {
		console.showing_progress = false;
		return;
	}
	/* A line that wraps cannot be erased. */
	if (ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col)
		room = MIN(room, window.ws_col);
	va_start(arguments, format);
	vsnprintf(text, room, format, arguments);
	va_end(arguments);
	fputs(ERASE_LINE, stderr);
	text_write_terminal(stderr, text);
	fputc('\r', stderr);
	fflush(stderr);
	console.showing_progress = true;
}
