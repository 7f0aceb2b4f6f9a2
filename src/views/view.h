/* The forms in which a profile can be written. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "profile/profile.h"

enum view_format {
	VIEW_TOP,
	VIEW_FOLDED,
	VIEW_HTML,
	VIEW_PPROF,
	VIEW_SVG,
	VIEW_TREE,
	VIEW_SPEEDSCOPE,
};

/* All zero gives the defaults. */
struct view_options {
	const char *title;
	const char *value;  /* The name of the value type to show. */
	size_t limit;	    /* The most rows in a table. */
	double min_percent; /* The lightest call in a tree. */
	bool lines;	    /* Each source line of a function is a frame of its own. */
};

/* By the name that --format takes. */
bool view_format_of_name(const char *name, enum view_format *format);
/* By a file's ending: .pb.gz, .html, .svg, .folded, .speedscope.json. */
bool view_format_of_path(const char *path, enum view_format *format);

/* Flushes `stream`. If a write fails, the error's code is its errno. */
MUST_CHECK struct error *view_write(const struct profile *profile, enum view_format format,
				    const struct view_options *options, FILE *stream);
