/* Adding one profile to another. */
#pragma once

#include "profile/profile.h"

/*
 * Adds the samples of `from`, and the parts that they use. `into` must have the same value types,
 * or none yet. Durations add up, and the earlier start and the longer period are kept.
 * Timelines are laid end to end.
 */
MUST_CHECK struct error *profile_merge(struct profile *into, const struct profile *from);
