#define DEFINES_ERRORS
#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct error no_memory = { ENOMEM, "out of memory" };

struct error *error_no_memory(void)
{
	return (struct error *)&no_memory;
}

__attribute__((format(printf, 3, 0))) static struct error *
compose(int code, const char *cause, const char *format, va_list arguments)
{
	struct error *error;
	char *text;
	size_t size;

	if (vasprintf(&text, format, arguments) < 0)
		return error_no_memory();
	size = strlen(text) + (cause ? strlen(cause) + 2 : 0) + 1;
	error = malloc(sizeof *error + size);
	if (error) {
		char *message = (char *)(error + 1);

		snprintf(message, size, "%s%s%s", text, cause ? ": " : "", cause ? cause : "");
		*error = (struct error){ code, message };
	}
	free(text);
	return error ? error : error_no_memory();
}

#define COMPOSE(code, cause, format)                                          \
	({                                                                    \
		va_list arguments;                                            \
		va_start(arguments, format);                                  \
		struct error *made = compose(code, cause, format, arguments); \
		va_end(arguments);                                            \
		made;                                                         \
	})

struct error *error_new(const char *format, ...)
{
	return COMPOSE(0, NULL, format);
}

struct error *error_with_code(int code, const char *format, ...)
{
	return COMPOSE(code, NULL, format);
}

struct error *error_errno(int code, const char *format, ...)
{
	char buffer[128];
	const char *text = strerror_r(code, buffer, sizeof buffer);

	return COMPOSE(code, text, format);
}

struct error *error_prefix(struct error *cause, const char *format, ...)
{
	struct error *error;

	if (!cause)
		return NULL;
	error = COMPOSE(cause->code, cause->message, format);
	error_destroy(cause);
	return error;
}

void error_destroy(struct error *error)
{
	if (error != &no_memory)
		free(error);
}

void warn_of(const struct warnings *sink, struct error *error)
{
	if (error && sink && sink->report)
		sink->report(sink->context, error->message);
	error_destroy(error);
}
