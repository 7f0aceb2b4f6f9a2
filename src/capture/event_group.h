/* Opening one kind of perf event for a target, on every CPU, into one ring for each CPU. */
#pragma once

#include "base/vector.h"
#include "process/perf_ring.h"

#define EVERY_TASK ((pid_t)-1)

struct event_group {
	VECTOR(struct perf_ring) rings; /* By CPU. That of an offline CPU is not open. */
	VECTOR(int) events;
	bool is_urgent;	 /* Set before event_group_init(): every record wakes the reader. */
	bool is_patient; /* The reader is woken when a ring is half full, and not a quarter. */
};

/*
 * Opens the rings, smaller than `ring_size` if the limit on locked memory demands it, and adds
 * them to `epoll_fd`.
 */
MUST_CHECK struct error *event_group_init(struct event_group *group, size_t ring_size,
					  int epoll_fd);
void event_group_deinit(struct event_group *group);

/*
 * Opens the event for `task` on one CPU, and gives its descriptor, which the group keeps. With
 * PERF_FLAG_PID_CGROUP, `task` is a cgroup's descriptor. The error's code is perf's errno.
 */
MUST_CHECK struct error *event_group_open_on(struct event_group *group,
					     struct perf_event_attr attributes, pid_t task,
					     size_t cpu, unsigned long flags, int *fd);

/* The same on every CPU that is online. */
MUST_CHECK struct error *event_group_open(struct event_group *group,
					  struct perf_event_attr attributes, pid_t task,
					  unsigned long flags);

/* Sends PERF_EVENT_IOC_ENABLE or _DISABLE to the events, and so to their inherited copies. */
void event_group_control(const struct event_group *group, unsigned long request);

size_t possible_cpus(void);

enum cpu_state {
	CPU_ONLINE,
	CPU_OFFLINE,
	CPU_ABSENT, /* Also one that could be plugged in, but is not. */
};

enum cpu_state cpu_state_of(size_t cpu);
