/* Tells when the processes of -p, or the threads of -t, have all ended. */
#pragma once

#include "cli/record/options.h"

struct target {
	pid_t id;
	uint64_t start_time; /* Tells it from a later task with the same id. */
};

/* All must end, so it is enough to watch the last, and to drop it when it has. */
struct targets {
	VECTOR(struct target) living;
	bool are_threads;
	/* Of the last. It is -1 for threads and on old kernels: then ask now and then. */
	int pidfd;
};

#define NO_TARGETS ((struct targets){ .pidfd = -1 })

/* Fails unless every one is running. */
MUST_CHECK struct error *targets_find(struct targets *targets,
				      const struct record_options *options);
void targets_deinit(struct targets *targets);

/* May change `pidfd`. */
bool targets_have_ended(struct targets *targets);
