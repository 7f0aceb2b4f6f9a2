#include "capture/stand_in.h"

#include <poll.h>
#include <sys/eventfd.h>

enum {
	INTERVAL_MS = 2
};

static void *keep_rings_empty(void *context)
{
	const struct stand_in *stand_in = context;
	struct pollfd quit = { .fd = stand_in->quit_fd, .events = POLLIN };
	struct engine *engine = stand_in->engine;

	while (poll(&quit, 1, INTERVAL_MS) <= 0) {
		/* The recorder meets the same lack of memory when it comes back. */
		error_destroy(sideband_read(&engine->setting.intake->sideband));
		if (engine->methods->spill)
			engine->methods->spill(engine);
	}
	return NULL;
}

/* Without a thread the work still gets done, and what the rings cannot hold is counted as lost. */
void stand_in_begin(struct stand_in *stand_in, struct engine *engine)
{
	struct error *error;

	*stand_in = (struct stand_in){ engine, .quit_fd = eventfd(0, EFD_CLOEXEC) };
	if (stand_in->quit_fd < 0)
		return;
	error = thread_start(&stand_in->thread, keep_rings_empty, stand_in);
	stand_in->is_running = !error;
	error_destroy(error);
}

void stand_in_end(struct stand_in *stand_in)
{
	if (stand_in->is_running) {
		eventfd_write(stand_in->quit_fd, 1);
		pthread_join(stand_in->thread, NULL);
	}
	fd_cleanup(&stand_in->quit_fd);
	*stand_in = (struct stand_in){ .quit_fd = -1 };
}
