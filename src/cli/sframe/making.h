/* What `generate` and `attach`, the subcommands that make SFrame, take and say alike. */
#pragma once

#include <getopt.h>

#include "rows/sframe/generate.h"

struct making_options {
	struct sframe_options sframe;
	const char *output;
	bool verbose, quiet, help;
};

enum {
	MAKING_DEFAULT_VERSION = 3,
	OPTION_SFRAME_VERSION = 256,
	OPTION_DERIVE,
	MAKING_OPTIONS_END, /* A subcommand's own options are numbered from here. */
};

#define MAKING_SHORT_OPTIONS ":o:vqh"

/* clang-format off */
#define MAKING_LONG_OPTIONS \
	{ "output", required_argument, NULL, 'o' }, \
	{ "sframe-version", required_argument, NULL, OPTION_SFRAME_VERSION }, \
	{ "derive", no_argument, NULL, OPTION_DERIVE }, \
	{ "verbose", no_argument, NULL, 'v' }, \
	{ "quiet", no_argument, NULL, 'q' }, \
	{ "help", no_argument, NULL, 'h' }
/* clang-format on */

#define MAKING_HELP                                                                    \
	"      --sframe-version N  3, for the kernel (the default), or 2, for glibc\n" \
	"      --derive            also cover code without CFI, from the machine code\n"

/* Takes a result of getopt_long() that is not one of the subcommand's own options. */
MUST_CHECK struct error *making_take_option(struct making_options *options, const char *subcommand,
					    int option, char **argv);

/* How much of the code with CFI the new SFrame covers. */
void making_tell_coverage(uint64_t covered, uint64_t all);
