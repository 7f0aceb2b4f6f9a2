/* `unspool report --annotate`. */
#pragma once

#include "cli/names.h"
#include "views/annotate/annotate.h"

/* `options` needs no store. */
MUST_CHECK struct error *annotate_report(const struct profile *profile,
					 const struct view_options *view,
					 struct annotate_options options,
					 const struct name_options *names, FILE *stream);

/* As cli_error(), with any list of candidates on lines of their own. */
int annotate_error(struct error *error);
