/* The times of samples: a numeric label, counted from the start of the profile. */
#pragma once

#include "profile/profile.h"

#define LABEL_TIME "time"
#define TIMELINE_UNIT "microseconds"
#define TIMELINE_TICK 1000 /* In nanoseconds. */

/* Declares the label's unit, and gives its key. */
MUST_CHECK struct error *timeline_begin(struct profile *profile, uint32_t *key);

/* The label's key; 0 if there is no timeline. Another tool's `time`, in another unit, is none. */
uint32_t timeline_key(const struct profile *profile);

/* In nanoseconds; negative if the set has no time. `key` is timeline_key()'s. */
int64_t timeline_time(const struct profile *profile, uint32_t key, uint32_t labels);

/* Turns `*labels` into a set whose time, if it has one, is later by `nanoseconds`. */
MUST_CHECK struct error *timeline_shift(struct profile *profile, uint32_t key, int64_t nanoseconds,
					uint32_t *labels);
