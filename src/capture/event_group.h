/* Opening one kind of perf event for a target, on every CPU, into one ring for each CPU. */
#pragma once

#include "base/vector.h"
#include "capture/cpu_watch.h"
#include "process/perf_ring.h"

#define EVERY_TASK ((pid_t)-1)

/* One that is bound to a CPU and to no task, and so has to be opened again if that CPU returns. */
struct cpu_event {
	struct perf_event_attr attributes;
	pid_t task; /* EVERY_TASK, or with PERF_FLAG_PID_CGROUP a cgroup's descriptor. */
	unsigned long flags;
	size_t cpu;
	const void *owner; /* NULL for the group's own. */
	int program_fd;	   /* Or -1. */
	int fd;		   /* Among the group's events; -1 until the CPU has been on line. */
};

struct event_group {
	VECTOR(struct perf_ring) rings; /* By CPU. That of an absent CPU is not open. */
	VECTOR(int) events;
	VECTOR(struct cpu_event) cpu_events;
	struct cpu_watch watch; /* If there are any of those. */
	bool is_urgent;		/* Set before event_group_init(): every record wakes the reader. */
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
 * Opens the event for `task` on one CPU; if that is off line, it takes effect when the CPU comes.
 * With PERF_FLAG_PID_CGROUP, `task` is a cgroup's descriptor. The error's code is perf's errno.
 */
MUST_CHECK struct error *event_group_open_on(struct event_group *group,
					     struct perf_event_attr attributes, pid_t task,
					     size_t cpu, unsigned long flags);

/* The same on every CPU that is present. */
MUST_CHECK struct error *event_group_open(struct event_group *group,
					  struct perf_event_attr attributes, pid_t task,
					  unsigned long flags);

/* Opens an event for every task on one CPU, to be controlled apart from the group's own. */
MUST_CHECK struct error *event_group_open_for(struct event_group *group, const void *owner,
					      struct perf_event_attr attributes, size_t cpu);
MUST_CHECK struct error *event_group_set_program(struct event_group *group, const void *owner,
						 int program_fd);

/* Switches the events of `owner`, or with NULL all, and so their inherited copies too. */
void event_group_enable(struct event_group *group, const void *owner, bool is_on);

/*
 * Opens the events of the CPUs that have come on line. For calling in every round. If there were
 * any, gives the time from which they may have run unseen, and otherwise 0.
 */
uint64_t event_group_follow_cpus(struct event_group *group);

size_t possible_cpus(void);

enum cpu_state {
	CPU_ONLINE,
	CPU_OFFLINE,
	CPU_ABSENT, /* Also one that could be plugged in, but is not. */
};

enum cpu_state cpu_state_of(size_t cpu);
