/* The two forms of `sframe dump`. Each writes to stdout. */
#pragma once

#include <stdio.h>

#include "rows/sframe/section.h"

/* Called in the order of the section. Each `index` counts among its siblings. */
struct listing {
	void (*begin)(const char *path);
	void (*section)(const struct sframe_section *section, size_t index);
	/* `name` may be NULL. */
	void (*function)(const struct sframe_function *function, const char *name, size_t index);
	void (*row)(const struct sframe_section *section, const struct sframe_function *function,
		    const struct sframe_row *row, size_t index);
	/* `damage` is what kept the rest of the rows from being read, or NULL. */
	void (*end_function)(const struct error *damage);
	const char *section_end, *end;
};

extern const struct listing text_listing, json_listing;
