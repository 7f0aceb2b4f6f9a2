/* Showing more or less of the names that a profile holds. */
#pragma once

#include "profile/profile.h"

/* Spells out parameters and template arguments, from the saved linkage names. */
MUST_CHECK struct error *names_make_full(struct profile *profile);

/* Leaves each location the function that is not inlined, with the line of its call. */
void names_drop_inlined(struct profile *profile);
