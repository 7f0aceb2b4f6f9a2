/* Adding SFrame to files: as a copy, or in place over trees. */
#pragma once

#include "rows/sframe/generate.h"

enum attach_outcome {
	ATTACH_ADDED,
	ATTACH_REPLACED, /* It had other SFrame. */
	ATTACH_UNCHANGED,
	ATTACH_LINKED,	    /* A further name of a file that was converted. */
	ATTACH_PASSED_OVER, /* Found in a directory, and not the kind of ELF that takes SFrame. */
	ATTACH_NO_UNWIND_DATA, /* Found in a directory, with nothing to make SFrame from. */
	ATTACH_REFUSED,
	ATTACH_OUTCOME_COUNT,
};

struct attach_result {
	const char *path;
	enum attach_outcome outcome;
	const char *message; /* Why it was not converted. It names the file. */
	uint64_t old_size, new_size;
	uint64_t cfi_bytes, cfi_bytes_covered, derived_bytes_covered;
};

struct attach_options {
	struct sframe_options sframe;
	const struct warnings *warnings;
	/* Hears of each file once, in order. Like `warnings`, it runs in the calling thread. */
	void (*report)(void *context, const struct attach_result *result);
	void *context;
};

/* `output` is as for output_open(). */
void attach_to_copy(const char *path, const char *output, const struct attach_options *options);

/* Each path is a file or a directory, or a symbolic link to one. */
void attach_in_place(char *const *paths, size_t count, const struct attach_options *options);

/* Reports `error`, which names the file, and destroys it. */
void attach_refuse(const struct attach_options *options, const char *path, struct error *error);
