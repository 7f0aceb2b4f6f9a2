/* The hardware event whose samples come with the CPU's branch records, in call-stack mode. */
#pragma once

#include "capture/engine.h"

struct branch_events {
	uint64_t period;	  /* In reference cycles; 0 if the records are not used. */
	VECTOR(uint64_t) configs; /* By CPU, since a hybrid processor has two kinds of counter. */
	VECTOR(pid_t) targets;	  /* Processes, or for TARGET_THREADS threads. */
};

void branch_events_deinit(struct branch_events *events);

/* Says why this machine offers no such records, or gives NULL. */
MUST_CHECK struct error *branch_events_probe(void);

/* Tries the event on each CPU that is to be sampled. After an error, `period` is 0. */
MUST_CHECK struct error *branch_events_init(struct branch_events *events,
					    const struct engine_setting *setting);

/* Disabled, as engine_event() is. */
struct perf_event_attr branch_event(const struct branch_events *events,
				    const struct engine_setting *setting, size_t cpu);

/* Until Linux 6.15, a context switch wipes the records unless the event belongs to the task. */
static inline bool branch_events_are_per_task(const struct branch_events *events,
					      const struct engine_setting *setting)
{
	return events->period && setting->options->target != TARGET_CGROUP &&
	       setting->options->target != TARGET_SYSTEM;
}

MUST_CHECK struct error *branch_events_add_target(struct branch_events *events, pid_t id);

/* The targets' threads. List them before any has an event, or an heir would get a second. */
MUST_CHECK struct error *branch_events_list_tasks(const struct branch_events *events,
						  const struct engine_setting *setting,
						  struct id_list *tasks);
