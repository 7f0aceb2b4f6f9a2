/* A table of functions, by the weight of the samples that they ran in and that they were under. */
#pragma once

#include "views/view.h"

MUST_CHECK struct error *top_write(const struct profile *profile,
				   const struct view_options *options, FILE *stream);
