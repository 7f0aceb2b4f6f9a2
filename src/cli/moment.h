/* The times that --since and --until take, as nanoseconds from 1970. */
#pragma once

#include <stdint.h>

#include "base/error.h"

/*
 * "1h" or "2d" before `now`; "now", "today" or "yesterday"; "@SECONDS" from 1970; or a date, a time
 * of today or both as in ISO 8601, which are local unless they have a zone.
 */
MUST_CHECK struct error *moment_parse(const char *option, const char *text, int64_t now,
				      int64_t *time);
