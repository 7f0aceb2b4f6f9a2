/* Naming the locations of a recording, and reading ahead for that. */
#pragma once

#include "capture/locations.h"

/*
 * Starts to read, on other threads, what naming the locations so far will need. It never waits, and
 * is for calling again and again while samples come in.
 */
void locations_read_ahead(struct locations *locations, const struct image_set *images);

/* Frees what was read ahead, and reads ahead no more. */
void locations_make_room(struct locations *locations, const struct image_set *images);

/*
 * For a recording without end, before each naming. Frees the symbols of the files that have had no
 * sample since `idle_since`. If modules or BPF programs have changed, their frames count as new.
 */
MUST_CHECK struct error *locations_refresh(struct locations *locations,
					   const struct image_set *images, uint64_t idle_since);

bool locations_are_being_read(struct locations *locations);

/* Before the fork: what has been read ahead by now is then of use to the child. */
void locations_prepare_draft(struct locations *locations);

/*
 * For a forked child: names the new locations by symbols alone. It uses what was read ahead, and
 * otherwise holds one file's symbols at a time.
 */
MUST_CHECK struct error *locations_draft_names(struct locations *locations,
					       const struct image_set *images);

/* Names all that is new. What goes wrong is a warning. */
void locations_name_all(struct locations *locations, const struct image_set *images);

/* Names the image's locations that are new since the last time. */
MUST_CHECK struct error *locations_name_image(struct locations *locations, struct image *image);
