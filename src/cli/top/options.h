/* The command line of `unspool top`. */
#pragma once

#include "cli/record/options.h"

struct top_options {
	struct record_options record;
	VECTOR(char *) record_words; /* What `record` was parsed from. */
	uint64_t window, interval;   /* Nanoseconds. */
	const char *log_path;
	bool help;
};

/* Every error is one of usage. The options point into `argv`. */
MUST_CHECK struct error *top_options_parse(struct top_options *options, int argc, char **argv);
void top_options_deinit(struct top_options *options);

extern const char top_help[];
