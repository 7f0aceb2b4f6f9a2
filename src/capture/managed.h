/* The profile's locations for managed frames. They are named at once, while the process lives. */
#pragma once

#include "capture/locations.h"

/*
 * Appends to `stack`, innermost first, the locations of the managed frame that `words` begin with.
 * Sets `*is_missing` if it could not be captured or named.
 */
MUST_CHECK struct error *managed_add_frame(struct profile *profile, const struct process_view *view,
					   const uint64_t *words, struct location_list *stack,
					   bool *is_missing);

/* Hands each note of a sample to its runtime. */
MUST_CHECK struct error *managed_take_notes(const struct process *process, struct bytes notes);
