/* The profile's locations for the frames of samples. See location_names.h for their names. */
#pragma once

#include "process/code.h"
#include "profile/profile.h"
#include "symbols/namer_job.h"

struct location_list {
	VECTOR(uint32_t) ids;
};

struct image_locations {
	struct location_list unnamed;
	struct namer_job job;
	uint32_t mappings[]; /* For each segment: the profile's, or 0. */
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

/* Makes the locations in modules and BPF programs count as new. */
MUST_CHECK struct error *locations_renew_kernel(struct locations *locations);

/* Frees the symbols of an image that has locations. */
void locations_drop_namer(struct locations *locations, struct image *image);

/* Frees what is kept for an image that is going away. */
void locations_forget_image(struct locations *locations, struct image *image);

/* For when the profile has been emptied: call the first, and the second for every image. */
void locations_start_over(struct locations *locations);
void locations_start_image_over(struct image *image);
