/* The profile's locations for the frames of samples, and their names. */
#pragma once

#include "process/code.h"
#include "profile/profile.h"
#include "symbols/namer_job.h"

struct location_list {
	VECTOR(uint32_t) ids;
};

struct locations {
	struct profile *profile;
	const struct warnings *warnings;
	bool symbols_only;     /* No DWARF is read. */
	VECTOR(uint8_t) marks; /* For each location, what has been found out about it. */
	uint32_t kernel_mapping;
	struct location_list unnamed_in_kernel;
	bool is_live;	   /* Naming is repeated, so it keeps its namers. */
	bool saves_memory; /* Nothing is read ahead, and one namer is made at a time. */
	struct namer_job kernel_job;
	bool has_early_kallsyms; /* The job began while the kernel could still load code. */
	uint64_t kernel_stamp;
	bool has_stale_kallsyms; /* The kernel has loaded code since. */
	struct namer_worker kernel_worker, file_worker;
};

void locations_init(struct locations *locations, struct profile *profile,
		    const struct warnings *warnings);
void locations_deinit(struct locations *locations);

MUST_CHECK struct error *locations_add_kernel(struct locations *locations, uint64_t address,
					      uint32_t *id);

/* `place` is what code_find() gave for `address`. */
MUST_CHECK struct error *locations_add_user(struct locations *locations,
					    const struct process *process,
					    const struct code_place *place, uint64_t address,
					    uint32_t *id);

/* Whether location `id` of `image` is the last byte of a call, as every caller's must be. */
bool locations_ends_call(struct locations *locations, const struct image *image, uint32_t id);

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

/*
 * Gives the locations that have no name yet one by symbols alone. They still count as new. No more
 * than one file's symbols are held for this, and only while it lasts.
 */
MUST_CHECK struct error *locations_draft_names(struct locations *locations,
					       const struct image_set *images);

/* Names all that is new. What goes wrong is a warning. */
void locations_name_all(struct locations *locations, const struct image_set *images);

/* Names the image's locations that are new since the last time. */
MUST_CHECK struct error *locations_name_image(struct locations *locations, struct image *image);

/* Frees what is kept for an image that is going away. */
void locations_forget_image(struct locations *locations, struct image *image);

/* For when the profile has been emptied: call the first, and the second for every image. */
void locations_start_over(struct locations *locations);
void locations_start_image_over(struct image *image);
