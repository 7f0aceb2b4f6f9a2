/* Makes the kernel's namer on a thread: the kernel takes 50 ms to print /proc/kallsyms. */
#pragma once

#include "base/thread.h"
#include "symbols/namer.h"

/* All zero is idle. */
struct kernel_reader {
	pthread_t thread;
	bool is_running;
	struct namer *namer;
	struct error *error, *warning;
};

/* Optional: without a thread, kernel_reader_finish() does the work. */
void kernel_reader_start(struct kernel_reader *reader);

/* Waits for the namer, which is the caller's, and leaves the reader idle. */
MUST_CHECK struct error *kernel_reader_finish(struct kernel_reader *reader,
					      const struct warnings *warnings,
					      struct namer **namer);
