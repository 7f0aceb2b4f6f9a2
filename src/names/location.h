/* Putting what a namer found into a profile. */
#pragma once

#include "profile/profile.h"
#include "symbols/namer.h"

/* Gives location `id` these frames, in place of any that it had. */
MUST_CHECK struct error *location_set_frames(struct profile *profile, uint32_t id,
					     const struct named_frames *named);

/* The function that is not inlined; all zeros for a location that has not been named. */
const struct profile_function *location_function(const struct profile *profile,
						 const struct profile_location *location);

/* Whether it goes by "file+0xADDRESS". */
bool location_lacks_name(const struct profile *profile, uint32_t id);
