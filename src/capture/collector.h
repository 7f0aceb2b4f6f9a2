/* Puts finished walks into the profile, as far as their frames can be believed. */
#pragma once

#include "capture/cgroup_labels.h"
#include "capture/jit_names.h"
#include "capture/locations.h"
#include "capture/sample.h"

struct collector {
	struct profile *profile;
	struct locations locations;
	struct jit_names jit;
	struct cgroup_labels cgroups;
	struct {
		uint32_t process, thread, pid, tid, cgroup, container, truncated;
		uint32_t time; /* 0 with no timeline. */
	} keys;
	uint64_t time_origin;
	struct location_list stack; /* Of the sample in hand: its locations, innermost first. */
	bool lacks_managed;	    /* Likewise. */
};

MUST_CHECK struct error *collector_init(struct collector *collector, uint64_t period,
					const struct warnings *warnings);
void collector_deinit(struct collector *collector);

/* From now on, each sample is labelled with its time since `origin`, on the monotonic clock. */
MUST_CHECK struct error *collector_keep_times(struct collector *collector, uint64_t origin);

/* Changes `walk` to say what was kept. `view` has no process for the idle task. */
MUST_CHECK struct error *collector_add(struct collector *collector, const struct process_view *view,
				       const struct sample *sample, struct walk_result *walk);
