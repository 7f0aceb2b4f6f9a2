/* Emptying the profile of a recording that goes on. */
#pragma once

#include "capture/intake.h"

/* A new profile with only the value types, period, start and first `lasting_strings` of `model`. */
MUST_CHECK struct error *profile_create_like(const struct profile *model, uint32_t lasting_strings,
					     struct profile **profile);

/*
 * Sets every sample's values to zero, and if the profile has grown large, forgets all else in it
 * but its value types and its first `lasting_strings` strings, which keep their numbers.
 */
MUST_CHECK struct error *intake_forget_samples(struct intake *intake, uint32_t lasting_strings);
