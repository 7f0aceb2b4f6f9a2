/* What a recorder is tied to when it is made, and can change under one that runs for weeks. */
#pragma once

#include <stdint.h>

struct ground {
	uint64_t cgroup; /* Its id. A service that restarts gets a new one. 0 if there is none. */
	uint64_t cpus;	 /* A hash of the list of those that are online. */
};

/* `cgroup` is a directory, or NULL. */
struct ground ground_read(const char *cgroup);

/* Why a recorder that was made on `old` would miss samples now, or NULL. */
const char *ground_change(struct ground old, struct ground now);
