/*
 * Names the frames in anonymous code from perf maps and jitdump files.
 *
 * Writers buffer, and some write only as they exit. So a frame gets a nameless location that
 * remembers when it was sampled, and is named when its process or the recording ends.
 */
#pragma once

#include "capture/jit_source.h"
#include "profile/profile.h"

struct jit_names {
	struct profile *profile;
	struct jit_setting setting;
	struct map processes;
	uint64_t location_count;
};

void jit_names_init(struct jit_names *names, struct profile *profile,
		    const struct warnings *warnings);
void jit_names_deinit(struct jit_names *names);

/* Forgets every location, for a profile that has started again. */
void jit_names_start_over(struct jit_names *names);

/* Swaps `*location`, the nameless one for `address`, for one that can get a name. */
MUST_CHECK struct error *jit_names_claim(struct jit_names *names, const struct process_view *view,
					 uint64_t address, uint32_t *location);

/* `parent` is seen at the time of the fork. */
MUST_CHECK struct error *jit_names_forked(struct jit_names *names,
					  const struct process_view *parent, struct process *child);

/* Names the frames of an address space that is about to be forgotten. */
void jit_names_forget(struct jit_names *names, struct process_table *table,
		      struct process *process);

/* Names all frames so far. More may be claimed afterwards. */
void jit_names_settle(struct jit_names *names, struct process_table *table);
