/* The samples of one function, for each source line and each instruction. */
#pragma once

#include "names/debug_store.h"
#include "views/view.h"

struct annotate_options {
	const char *function; /* A name as views show it, or NAME@FILE. */
	bool shows_all;	      /* Also the long stretches that have no samples. */
	struct debug_store *store;
};

/* For a name that fits no function or several, the error lists some that would do, a line each. */
MUST_CHECK struct error *annotate_write(const struct profile *profile,
					const struct view_options *view,
					const struct annotate_options *options, FILE *stream);
