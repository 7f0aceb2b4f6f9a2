/* A perf map or a jitdump file, followed as it grows. Someone else controls it. */
#pragma once

#include "jit/jitdump.h"
#include "jit/owner.h"
#include "jit/perf_map.h"

enum jit_format {
	JIT_DUMP,
	JIT_PERF_MAP,
	JIT_FORMAT_COUNT
};

/* Starts as JIT_FILE(format). */
struct jit_file {
	enum jit_format format;
	int fd;
	char *path;		 /* For messages. */
	uint64_t offset;	 /* How much has been parsed. */
	uint64_t ending;	 /* A hash of the bytes before `offset`, to notice a rewrite. */
	uint64_t size, modified; /* At the last read. */
	bool is_given_up, has_warned;
	struct perf_map map;
	struct jitdump dump;
	struct jit_log log;
};

#define JIT_FILE(its_format) ((struct jit_file){ .format = (its_format), .fd = -1 })

void jit_file_deinit(struct jit_file *file);

/*
 * Goes on with the file behind `fd`, which may be O_PATH and stays the caller's, unless it is the
 * one in hand or is older than `owner`. A file that `owner` cannot have written is an error.
 */
MUST_CHECK struct error *jit_file_adopt(struct jit_file *file, int fd, const char *path,
					const struct jit_owner *owner);

/*
 * Reads what is new. `is_end` says that no more is expected. After an error, call it again or not:
 * the log stays good. Of all the errors of one jit_file, only the first is returned.
 */
MUST_CHECK struct error *jit_file_read(struct jit_file *file, struct jit_clock clock, bool is_end);
