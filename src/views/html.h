/* The flame graph page: one HTML file that needs nothing else. Its source is in page/. */
#pragma once

#include "views/view.h"

/* A failed write is left in the stream's error indicator. */
MUST_CHECK struct error *html_write(const struct profile *profile,
				    const struct view_options *options, FILE *stream);
