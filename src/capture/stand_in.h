/* A thread that keeps the rings from filling while the recorder builds a table or reads names. */
#pragma once

#include "base/thread.h"
#include "capture/engine.h"

struct stand_in {
	struct engine *engine;
	pthread_t thread;
	int quit_fd;
	bool is_running;
};

/* Until stand_in_end(), the caller must leave the engine's samples and the sideband alone. */
void stand_in_begin(struct stand_in *stand_in, struct engine *engine);
void stand_in_end(struct stand_in *stand_in);
