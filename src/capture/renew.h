/* Emptying the profile of a recording that goes on. */
#pragma once

#include "capture/intake.h"

/*
 * Sets every sample's values to zero, and if the profile has grown large, forgets all else in it
 * but its value types and its first `lasting_strings` strings, which keep their numbers.
 */
MUST_CHECK struct error *intake_forget_samples(struct intake *intake, uint32_t lasting_strings);
