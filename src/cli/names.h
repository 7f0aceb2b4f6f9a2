/* The options about names that several subcommands share, and what they say about missing ones. */
#pragma once

#include <getopt.h>

#include "names/debug_store.h"

enum {
	NAME_OPTION_DEBUG_DIR = 1024,
	NAME_OPTION_FULL_NAMES,
	NAME_OPTION_NO_INLINE,
	MOST_DEBUG_DIRS = 64,
};

/* For a table of getopt_long(), a switch, and a help text. */
// clang-format off
#define NAME_OPTIONS                                                     \
	{ "debug-dir", required_argument, NULL, NAME_OPTION_DEBUG_DIR }, \
	{ "full-names", no_argument, NULL, NAME_OPTION_FULL_NAMES },     \
	{ "no-inline", no_argument, NULL, NAME_OPTION_NO_INLINE }
// clang-format on
#define ANY_NAME_OPTION NAME_OPTION_DEBUG_DIR... NAME_OPTION_NO_INLINE
#define NAME_OPTIONS_HELP                                                                \
	"      --debug-dir DIR  take missing names and lines from the files in DIR\n"    \
	"      --full-names     C++ and Rust names with their parameters and generics\n" \
	"      --no-inline      leave out inlined calls\n"

struct name_options {
	const char *directories[MOST_DEBUG_DIRS];
	size_t directory_count;
	bool full_names, no_inline;
};

MUST_CHECK struct error *name_options_parse(struct name_options *options, int option,
					    const char *argument);

/* The directories, and any debuginfod. */
MUST_CHECK struct error *name_options_open_store(const struct name_options *options,
						 struct debug_store *store);

/* Finds what names it can, and puts them in the form that was asked for. */
MUST_CHECK struct error *name_options_apply(const struct name_options *options,
					    struct profile *profile);

/* As details of the last note: the files that lack names, and what to do. */
void names_print_missing(const struct profile *profile);
