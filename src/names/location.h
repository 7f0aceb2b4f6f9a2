/* Putting what a namer found into a profile. */
#pragma once

#include "profile/profile.h"
#include "symbols/namer.h"

/* Gives location `id` these frames, in place of any that it had. */
MUST_CHECK struct error *location_set_frames(struct profile *profile, uint32_t id,
					     const struct named_frames *named);
