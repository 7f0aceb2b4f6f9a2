/* Naming a profile again, from files that the machine which recorded it did not have. */
#pragma once

#include "names/debug_store.h"

/*
 * Gives names, inlined calls and lines to the native locations that lack them, where
 * `store` has a file with their mapping's build id. No name is lost. `*improved` counts the
 * mappings that gained something.
 */
MUST_CHECK struct error *names_resolve(struct profile *profile, struct debug_store *store,
				       size_t *improved);
