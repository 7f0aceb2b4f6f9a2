/* Puts finished walks into the profile, as far as their frames can be believed. */
#pragma once

#include "capture/cgroup_labels.h"
#include "capture/jit_names.h"
#include "capture/locations.h"
#include "capture/stack_cache.h"

enum {
	MOST_COLUMNS = 64
};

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
	size_t most_timed;
	struct location_list stack; /* Of the sample in hand: its locations, innermost first. */
	bool lacks_managed;	    /* Likewise. */
	bool may_change;	    /* Likewise: the same frames may soon mean other code. */
	struct stack_cache recent;
	/* What a tick of the CPU clock adds to each column. */
	int64_t tick[MOST_COLUMNS];
};

MUST_CHECK struct error *collector_init(struct collector *collector,
					const struct warnings *warnings);
void collector_deinit(struct collector *collector);

/* From now on, each sample is labelled with its time since `origin`, on the monotonic clock. */
MUST_CHECK struct error *collector_keep_times(struct collector *collector, uint64_t origin);

/* Columns, the profile's value types, come before the first sample. */
MUST_CHECK struct error *collector_add_column(struct collector *collector, const char *name,
					      const char *unit, uint32_t *column);

/* Makes a column the one that views show, unless an earlier event has chosen. */
void collector_show_column(struct collector *collector, uint32_t column);

/* Adds the columns of the CPU clock, which ticks every `period` nanoseconds. */
MUST_CHECK struct error *collector_add_clock(struct collector *collector, uint64_t period,
					     uint32_t *first_column);

/*
 * Gives the sample's stack and labels in the profile, as yet with no value. Changes `walk` to say
 * what was kept. `view` has no process for the idle task.
 */
MUST_CHECK struct error *collector_add(struct collector *collector, const struct process_view *view,
				       const struct sample *sample, struct walk_result *walk,
				       struct profile_sample *stack);

/* Adds `count` values to a stack, in the columns from `column` on. */
MUST_CHECK struct error *collector_count(struct collector *collector, struct profile_sample stack,
					 uint32_t column, const int64_t *values, size_t count);
MUST_CHECK struct error *collector_count_tick(struct collector *collector,
					      struct profile_sample stack);
