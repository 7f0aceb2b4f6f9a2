/* What the two halves of the frame-pointer profiler share. */
#pragma once

#include <linux/types.h>

enum {
	MOST_FRAMES = 127 /* The default of kernel.perf_event_max_stack. */
};

/* Read-only data, so that the verifier drops what is not needed. */
struct settings {
	__u64 namespace_device, namespace_inode; /* Zero in the first PID namespace. */
	__u64 pid;
};

/* Only the frames that were found are sent. */
struct sample {
	__u64 pid_tid;
	__u64 frames[MOST_FRAMES];
};
