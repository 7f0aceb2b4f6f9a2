/* The recent samples of a running recording, by function, in bounded memory. */
#pragma once

#include "views/frames.h"

/* The kind of the frame that stands above the outermost ones, and is named after the process. */
#define LIVE_KIND_PROCESS 0xff

/* Functions are told apart by all of its bytes. */
struct live_function {
	uint8_t kind; /* enum frame_kind, or LIVE_KIND_PROCESS */
	char text[];  /* The name, a NUL, and the binary's path. */
};

struct live_entry {
	uint32_t stack, samples;
};

/* What came between two refreshes. */
struct live_slice {
	uint64_t duration;
	size_t first_entry;
};

/* All zero but the limits is an empty history. */
struct history {
	uint64_t longest; /* Nanoseconds. Older slices go, and so do those that exceed the bytes. */
	size_t most_bytes;

	struct intern functions; /* Each a struct live_function. */
	struct intern stacks;	 /* Each an array of functions, innermost first. */
	VECTOR(struct live_entry) entries;
	VECTOR(struct live_slice) slices; /* Oldest first. */
	size_t interned_bytes;
};

/* Leaves an empty history with the same limits. */
void history_deinit(struct history *history);

/* Adds the samples of `profile` as the newest slice. This may renumber functions and stacks. */
MUST_CHECK struct error *history_add(struct history *history, const struct profile *profile,
				     uint64_t duration);

/* Where the entries of the last `window` nanoseconds begin, and the time that they cover. */
size_t history_window(const struct history *history, uint64_t window, uint64_t *covered);

size_t history_bytes(const struct history *history);

const char *live_function_binary(const struct live_function *function);
