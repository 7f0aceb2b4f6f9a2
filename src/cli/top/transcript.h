/* Keeps a command's output, and our own messages, off a screen that curses draws. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

#include "base/output.h"
#include "base/thread.h"

enum {
	TRANSCRIPT_KEPT = 32 << 10
};

/* All zero is one that has not begun. */
struct transcript {
	bool has_begun, has_reader;
	int saved[3]; /* The standard descriptors. */
	int pipe;
	struct output log; /* If it is open, it gets every byte. */
	pthread_t reader;
	atomic_bool must_stop;

	pthread_mutex_t lock; /* For the rest. */
	char latest[TRANSCRIPT_KEPT];
	size_t size;
	uint64_t lines;
	bool has_overflowed;
};

/* From now on stdout and stderr lead here, and stdin is empty unless it is no terminal. */
MUST_CHECK struct error *transcript_begin(struct transcript *transcript);
/* Reads on a thread, so that no writer waits for a refresh. Call it after any fork. */
MUST_CHECK struct error *transcript_listen(struct transcript *transcript);

/* Copies what is kept, with tabs as spaces and without colours. Returns the lines so far. */
uint64_t transcript_read(struct transcript *transcript, char text[TRANSCRIPT_KEPT + 1]);

/* Puts the descriptors back, and prints what is kept, unless that is in the log. */
MUST_CHECK struct error *transcript_end(struct transcript *transcript);
