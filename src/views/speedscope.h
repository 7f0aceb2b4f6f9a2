/*
 * speedscope's JSON: a sampled profile for each thread, in the order of time where that is known.
 */
#pragma once

#include "views/view.h"

MUST_CHECK struct error *speedscope_write(const struct profile *profile,
					  const struct view_options *options, FILE *stream);
