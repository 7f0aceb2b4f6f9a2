/* The forms of a comparison. A failed write is left in the stream's error indicator. */
#pragma once

#include "views/diff/diff.h"

MUST_CHECK struct error *diff_write_table(const struct diff *diff, FILE *stream);
MUST_CHECK struct error *diff_write_svg(const struct diff *diff, FILE *stream);
/* The picture and the table, on a page with no script. */
MUST_CHECK struct error *diff_write_html(const struct diff *diff, FILE *stream);
