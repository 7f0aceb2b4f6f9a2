/* The command line of `unspool record`. */
#pragma once

#include <stdio.h>

#include "capture/recorder.h"
#include "cli/cli.h"
#include "cli/names.h"

struct record_options {
	enum target_kind target;
	char **command; /* Ends in NULL. With -a or --cgroup it only sets the time, or is NULL. */
	struct id_list targets;
	const char *cgroup;
	VECTOR(uint32_t) cpus; /* Empty for all. */
	bool no_children, with_idle, timeline;
	VECTOR(const char *) event_names;
	struct event_options events;
	bool has_min_wait, has_alloc_interval;
	enum engine_kind engine;
	uint64_t max_memory; /* 0 for the default. */
	uint32_t frequency;
	uint64_t delay, duration; /* Nanoseconds. A duration of 0 is no limit. */
	VECTOR(const char *) paths;
	const char *stats_path;
	struct name_options names;
	bool quiet, help;
};

/* Every error is one of usage. The options point into `argv`. */
MUST_CHECK struct error *record_options_parse(struct record_options *options, int argc,
					      char **argv);
void record_options_deinit(struct record_options *options);

void record_options_print_help(FILE *stream);

/* What is recorded, for a page's title: the target, and any command. NULL if out of memory. */
char *record_options_title(const struct record_options *options);
