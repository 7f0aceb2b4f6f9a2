/* The call tree as text, from the outermost frames inwards. */
#pragma once

#include "views/view.h"

MUST_CHECK struct error *tree_write(const struct profile *profile,
				    const struct view_options *options, FILE *stream);
