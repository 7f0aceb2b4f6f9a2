/* The inside of a recorder: recorder_setup.c makes and frees it, and recorder.c runs it. */
#pragma once

#include "base/clock.h"
#include "capture/engine.h"
#include "capture/stand_in.h"

/* A continuous recording sees a short command only now and then, and keeps what it made for it. */
#define CONTINUOUS_FILE_HOLD (60 * SECOND)
#define CONTINUOUS_LINGER (300 * SECOND)

struct recorder {
	struct recorder_options options;
	struct intake intake;
	struct engine *engine;
	struct stand_in stand_in;
	int epoll_fd, cgroup_fd;
	bool awaits_runtime; /* The command is traced, and seems to have one. */
	bool has_priority;
	uint64_t started_at, stopped_at, swept_at;
	uint32_t lasting_strings; /* Those that the profile had before its first sample. */
};

/* Frees the image's table, in the kernel too. `context` is the recorder. */
void recorder_release_table(void *context, struct image *image);
