/* For tests that build their fixtures with shell commands, in a directory of their own. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>

#include "base/cleanup.h"
#include "base/error.h"

static inline void must(struct error *error)
{
	if (error)
		fail_msg("%s", error->message);
}

/* What a command prints. It must succeed. The caller frees the text. */
PRINTF_LIKE(1) static inline char *output_of(const char *format, ...)
{
	AUTO_FREE char *command = NULL;
	char *text = NULL;
	size_t capacity = 0;
	va_list arguments;
	FILE *pipe;

	va_start(arguments, format);
	assert_true(vasprintf(&command, format, arguments) > 0);
	va_end(arguments);
	pipe = popen(command, "r"); // NOLINT(cert-env33-c)
	assert_non_null(pipe);
	if (getdelim(&text, &capacity, '\0', pipe) < 0 && text)
		text[0] = '\0';
	if (pclose(pipe))
		fail_msg("failed: %s", command);
	return text;
}

#define SHELL(...) free(output_of(__VA_ARGS__))

static inline void write_text(const char *path, const char *text)
{
	FILE *file = fopen(path, "we");

	assert_non_null(file);
	fputs(text, file);
	assert_int_equal(fclose(file), 0);
}

/* A group's set-up and tear-down. */
static inline int workbench_enter(void **state)
{
	static char directory[] = "/tmp/unspool-test-XXXXXX";

	*state = mkdtemp(directory);
	return *state ? chdir(directory) : -1;
}

static inline int workbench_leave(void **state)
{
	SHELL("rm -r %s", (const char *)*state);
	return chdir("/");
}

/* In the file `full`, which the test has linked. */
static inline uint64_t address_of_label(const char *label)
{
	AUTO_FREE char *text = output_of("nm full | grep ' %s$'", label);

	return strtoull(text, NULL, 16);
}
