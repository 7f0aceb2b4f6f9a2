/* What the subcommands share: exit statuses, messages on stderr, and the reading of options. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"
#include "process/procfs.h"

/* Besides EXIT_SUCCESS and EXIT_FAILURE. */
enum {
	EXIT_USAGE = 2,
	/* Subcommands that pass on a command's status keep their own apart, as env does. */
	EXIT_OWN_FAILURE = 125,
};

/* Each takes the arguments from its own name on, and returns the exit status. */
int agent_main(int argc, char **argv);
int audit_main(int argc, char **argv);
int diff_main(int argc, char **argv);
int doctor_main(int argc, char **argv);
int record_main(int argc, char **argv);
int report_main(int argc, char **argv);
int verify_main(int argc, char **argv);
int sframe_main(int argc, char **argv);
int top_main(int argc, char **argv);

/* Messages: console.c. Each is one line, in which control characters are made harmless. */

/* Prints "unspool: " and the message. */
PRINTF_LIKE(1) void cli_note(const char *format, ...);
/* Prints a further line of the last note, indented. */
PRINTF_LIKE(1) void cli_detail(const char *format, ...);
/* Prints `error` and destroys it. Returns EXIT_FAILURE, or EXIT_SUCCESS if there is none. */
int cli_error(struct error *error);
/* The same, with a pointer to the help of `subcommand` (or NULL). Returns EXIT_USAGE. */
int cli_usage_error(const char *subcommand, struct error *error);

/* Prints each distinct warning once, up to a limit. */
extern const struct warnings cli_warnings;
/* Tells how many warnings were over the limit. main() does this last. */
void cli_finish_warnings(void);
/* The same, and then counts from zero. */
void cli_renew_warnings(void);

/* Whether stderr is a terminal on which we are in the foreground. */
bool cli_has_progress(void);
/*
 * Shows a line of our own ASCII text, which the next message or the next such line replaces. If
 * the terminal is `shared` with a command, the line keeps to the right margin, out of its way.
 */
PRINTF_LIKE(2) void cli_progress(bool shared, const char *format, ...);
void cli_clear_progress(void);

/* Options: parse.c. `option` is the option's name, for the error. */

/* The error for getopt_long()'s `result` of '?' or ':'. Begin the short options with ':'. */
ERROR_MAKER struct error *cli_option_error(int result, char **argv);

MUST_CHECK struct error *cli_parse_number(const char *option, const char *text, uint64_t least,
					  uint64_t most, uint64_t *number);
/* Decimal, or hexadecimal after "0x". */
MUST_CHECK struct error *cli_parse_address(const char *option, const char *text, uint64_t *address);
/* Seconds, such as "2.5", or with a unit: ms, s, m, h. */
MUST_CHECK struct error *cli_parse_duration(const char *option, const char *text,
					    uint64_t *nanoseconds);
/* Bytes, or with a binary unit: K, M, G, T. */
MUST_CHECK struct error *cli_parse_size(const char *option, const char *text, uint64_t *bytes);

/* Appends those of the comma-separated process or thread ids that `list` lacks. */
MUST_CHECK struct error *cli_parse_ids(const char *option, const char *text, struct id_list *list);
