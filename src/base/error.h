/* Errors as values. A function that can fail returns NULL, or an error that its caller owns. */
#pragma once

#define MUST_CHECK __attribute__((warn_unused_result))
#define PRINTF_LIKE(format_index) __attribute__((format(printf, format_index, (format_index) + 1)))

struct error {
	int code; /* An errno value, or 0 where none fits. */
	const char *message;
};

#define ERROR_MAKER MUST_CHECK __attribute__((returns_nonnull, cold))

ERROR_MAKER PRINTF_LIKE(1) struct error *error_new(const char *format, ...);
/* Carries `code` for callers to test, and leaves the message as given. */
ERROR_MAKER PRINTF_LIKE(2) struct error *error_with_code(int code, const char *format, ...);
/* Ends the message with ": " and the text of `code`. */
ERROR_MAKER PRINTF_LIKE(2) struct error *error_errno(int code, const char *format, ...);
ERROR_MAKER struct error *error_no_memory(void);

/* Takes `cause` and puts the context and ": " before its message. NULL stays NULL. */
MUST_CHECK PRINTF_LIKE(2) struct error *error_prefix(struct error *cause, const char *format, ...);

void error_destroy(struct error *error);

/* clang 14's analyzer ignores returns_nonnull, and would follow each failure as a success. */
#if defined(__clang_analyzer__) && !defined(DEFINES_ERRORS)
static inline struct error *error_is_made(struct error *error)
{
	if (!error)
		__builtin_unreachable();
	return error;
}

#define error_new(...) error_is_made(error_new(__VA_ARGS__))
#define error_with_code(...) error_is_made(error_with_code(__VA_ARGS__))
#define error_errno(...) error_is_made(error_errno(__VA_ARGS__))
#define error_no_memory() error_is_made(error_no_memory())
#endif

/* Returns from the enclosing function if `call` fails. */
#define TRY(call)                                    \
	do {                                         \
		struct error *failure_ = (call);     \
		if (__builtin_expect(!!failure_, 0)) \
			return failure_;             \
	} while (0)

/* Where library code sends a problem that does not stop it. A NULL sink drops them. */
struct warnings {
	void (*report)(void *context, const char *message);
	void *context;
};

/* Reports `error`, if there is one, and destroys it. */
void warn_of(const struct warnings *sink, struct error *error);
