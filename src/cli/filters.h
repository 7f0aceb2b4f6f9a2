/* The options that narrow a saved profile. */
#pragma once

#include <getopt.h>

#include "views/filter.h"

/* Above the numbers of any subcommand's own options, and of the name options. */
enum filter_option {
	FILTER_PROCESS = 2048,
	FILTER_PID,
	FILTER_THREAD,
	FILTER_TID,
	FILTER_CGROUP,
	FILTER_CONTAINER,
	FILTER_LABEL,
	FILTER_FOCUS,
	FILTER_IGNORE,
	FILTER_HIDE,
	FILTER_HIDE_RUNTIME,
	FILTER_TIME,
};

#define FILTER_OPTION(name, number)                   \
	{                                             \
		name, required_argument, NULL, number \
	}

/* Entries for getopt_long()'s table. */
#define FILTER_OPTIONS                                                                      \
	FILTER_OPTION("process", FILTER_PROCESS), FILTER_OPTION("pid", FILTER_PID),         \
		FILTER_OPTION("thread", FILTER_THREAD), FILTER_OPTION("tid", FILTER_TID),   \
		FILTER_OPTION("cgroup", FILTER_CGROUP),                                     \
		FILTER_OPTION("container", FILTER_CONTAINER),                               \
		FILTER_OPTION("label", FILTER_LABEL), FILTER_OPTION("focus", FILTER_FOCUS), \
		FILTER_OPTION("ignore", FILTER_IGNORE), FILTER_OPTION("hide", FILTER_HIDE), \
		{ "hide-runtime", no_argument, NULL, FILTER_HIDE_RUNTIME },                 \
		FILTER_OPTION("time", FILTER_TIME)

#define FILTER_HELP                                                                            \
	"Filters; all but --time may be repeated:\n"                                           \
	"      --process NAME   only processes of this name, which may hold * and ?\n"         \
	"      --thread NAME    only threads of this name, likewise\n"                         \
	"      --pid PID,...    only these processes\n"                                        \
	"      --tid TID,...    only these threads\n"                                          \
	"      --cgroup PATH    only this cgroup and those below it\n"                         \
	"      --container ID   only the container whose id starts so\n"                       \
	"      --label KEY=TEXT\n"                                                             \
	"                       only samples so labelled, such as unit=nginx.service or "      \
	"host=db*\n"                                                                           \
	"      --focus REGEX    only stacks that hold a matching function\n"                   \
	"      --ignore REGEX   no stack that holds a matching function\n"                     \
	"      --hide REGEX     drop matching frames, and count them as their callers\n"       \
	"      --hide-runtime   likewise the native frames of Python, the JVM and their kin\n" \
	"      --time FROM,TO   only this part of a `record --timeline`: 1.5,2 or 200ms, or ,1m\n"

/* `option` is FILTER_PROCESS or above. The filter points into `value`. */
MUST_CHECK struct error *filter_take_option(struct filter *filter, int option, const char *value);

/* Applies the filter, and tells the user if it leaves nothing. */
MUST_CHECK struct error *filter_and_note(const struct filter *filter, struct profile *profile);
