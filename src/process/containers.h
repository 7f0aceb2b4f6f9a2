/* Telling a container, a pod or a systemd unit from the name that it gives to its cgroup. */
#pragma once

#include <limits.h>
#include <stdbool.h>

enum {
	CONTAINER_ID_SIZE = NAME_MAX + 1
};

/*
 * Gives the innermost container that holds the cgroup `path`: the 64 digits of an OCI runtime's id,
 * or the name of an LXC or systemd-nspawn container. A runtime's monitor process is in none.
 */
bool container_of_cgroup(const char *path, char id[CONTAINER_ID_SIZE]);

/* The innermost service, scope or other unit of systemd that can hold processes. */
bool unit_of_cgroup(const char *path, char unit[CONTAINER_ID_SIZE]);

/* The UID of the innermost Kubernetes pod, with its dashes, under either cgroup driver. */
bool pod_of_cgroup(const char *path, char uid[CONTAINER_ID_SIZE]);
