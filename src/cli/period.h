/* --since and --until: a stretch of wall-clock time, and the agent's files that lie in it. */
#pragma once

#include "profile/profile.h"

/* Nanoseconds from 1970. `until` itself is outside. */
struct period {
	int64_t since, until;
};

#define ALL_TIME ((struct period){ INT64_MIN, INT64_MAX })

/*
 * Gives `take_profile` each profile that an agent saved in `directory` and that overlaps the
 * period; it may keep it. One that is damaged is left out with a warning. Fails if none is left.
 */
MUST_CHECK struct error *
period_read_directory(struct period period, const char *directory,
		      struct error *(*take_profile)(void *context, struct profile **profile),
		      void *context);
