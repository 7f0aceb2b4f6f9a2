/* The user engine's perf event: as much as this kernel has and allows, and what it counted. */
#pragma once

#include "capture/engine.h"

/*
 * The event for the target, to be read through rings of `ring_size`. It has `exclude_kernel` where
 * kernel time may not be sampled.
 */
MUST_CHECK struct error *user_event_choose(const struct engine_setting *setting, size_t ring_size,
					   struct perf_event_attr *attributes);

/*
 * On a switch between a task and its child, the kernel swaps their events if they are alike. A
 * child that soon exits then takes its parent's part-used period with it, and a parent that keeps
 * forking is never sampled. Since Linux 6.12 the event itself rules that out. Before, this protects
 * a thread that we attach to, though not its descendants.
 */
MUST_CHECK struct error *user_event_keep_period(const struct perf_event_attr *attributes,
						struct event_group *group, pid_t tid);

struct user_event_totals {
	uint64_t time; /* Nanoseconds, sampled or not. */
	uint64_t lost; /* Zero before Linux 6.0. */
};

/* Over all the events of the group, and all the tasks that inherited them. */
struct user_event_totals user_event_totals(const struct event_group *group);
