/* Control groups: their processes and their paths. Paths are those of our cgroup namespace. */
#pragma once

#include "process/procfs.h"

/* Opens a directory of the cgroup v2 file system. The error says what else `path` is. */
MUST_CHECK struct error *cgroup_open(const char *path, int *fd);

/* Whether a process can have some threads inside it and others outside. */
bool cgroup_is_threaded(int fd);

/* Appends the processes in a cgroup and below it. Cgroups that vanish meanwhile are skipped. */
MUST_CHECK struct error *cgroup_list_processes(int fd, struct id_list *list);

/* What /proc/PID/cgroup says. */
struct cgroup_membership {
	char *path;	 /* In the v2 hierarchy, or NULL. */
	char *container; /* By the path in any hierarchy, or NULL. */
	bool has_v1, has_v1_perf_event;
};

MUST_CHECK struct error *cgroup_membership_init(struct cgroup_membership *membership, pid_t task);
void cgroup_membership_deinit(struct cgroup_membership *membership);

/* Where we can see the v2 hierarchy. All zero if nowhere. */
struct cgroup_mount {
	char *point;
	char *root; /* The cgroup that is mounted there; "" for the top. */
	int fd;
};

MUST_CHECK struct error *cgroup_mount_init(struct cgroup_mount *mount);
void cgroup_mount_deinit(struct cgroup_mount *mount);

/* 0 if the mount shows no such cgroup. */
uint64_t cgroup_id_of_path(const struct cgroup_mount *mount, const char *path);

/*
 * Needs CAP_DAC_READ_SEARCH. The error's code is ESTALE if the cgroup has been removed. `*path` is
 * the caller's.
 */
MUST_CHECK struct error *cgroup_path_of_id(const struct cgroup_mount *mount, uint64_t id,
					   char **path);
