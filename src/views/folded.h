/* Folded stacks: `comm;outermost;...;leaf value`, one line for each stack, sorted by its bytes. */
#pragma once

#include "views/view.h"

MUST_CHECK struct error *folded_write(const struct profile *profile,
				      const struct view_options *options, FILE *stream);
