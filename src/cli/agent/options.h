/* The command line of `unspool agent`. */
#pragma once

#include <limits.h>

#include "agent/labels.h"
#include "cli/agent/push_options.h"
#include "cli/record/options.h"

struct agent_options {
	struct record_options record;
	const char *directory, *metrics_path;
	uint64_t interval; /* Nanoseconds. */
	uint64_t max_size;
	struct push_options push;
	struct fixed_labels labels; /* The host's among them. */
	char host[sizeof LABEL_HOST "=" + HOST_NAME_MAX];
	bool help;
};

extern const char agent_help[];

/* Every error is one of usage. The options point into `argv`, and must not move. */
MUST_CHECK struct error *agent_options_parse(struct agent_options *options, int argc, char **argv);
void agent_options_deinit(struct agent_options *options);
