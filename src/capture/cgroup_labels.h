/* Finding the cgroup and the container of each sample. */
#pragma once

#include "capture/event_group.h"
#include "capture/sample.h"
#include "process/cgroups.h"
#include "process/processes.h"

/* When `recent` is full it becomes `older`, so what is not used for that long is forgotten. */
struct label_cache {
	struct map recent, older;
	size_t generation; /* The entries in a full one. */
};

struct cgroup_labels {
	struct cgroup_mount mount;
	struct label_cache by_id, by_process;
	struct event_group births; /* perf's records of new cgroups. */
	/* Nothing tells of a process that moves, so /proc is read again. */
	uint64_t membership_life;
	bool trusts_parents; /* A process that is younger than that is where its parent is. */
	bool has_v1, has_v1_perf_event;
};

MUST_CHECK struct error *cgroup_labels_init(struct cgroup_labels *labels);
void cgroup_labels_deinit(struct cgroup_labels *labels);

/* For a recording without end: reads /proc less often, and remembers fewer processes. */
void cgroup_labels_economise(struct cgroup_labels *labels);

/*
 * Asks perf, if it will, for the path of each new cgroup: a short-lived one may be gone before its
 * samples are read. Then call cgroup_labels_read() whenever `epoll_fd` is readable.
 */
void cgroup_labels_watch(struct cgroup_labels *labels, int epoll_fd);
MUST_CHECK struct error *cgroup_labels_read(struct cgroup_labels *labels);

/* Each is NULL where unknown, and is good until the next call. */
struct cgroup_names {
	const char *path, *container;
};

MUST_CHECK struct error *cgroup_labels_find(struct cgroup_labels *labels,
					    const struct process_table *table,
					    const struct process *process,
					    const struct sample *sample,
					    struct cgroup_names *names);
