/* What a JIT has said of its code: which name stood at which addresses, from when. */
#pragma once

#include "base/intern.h"
#include "base/map.h"
#include "base/reader.h"

enum {
	JIT_LONGEST_NAME = 1024 /* Longer ones are cut. */
};

struct jit_line {
	uint32_t offset, line;
	uint32_t file; /* A string. */
};

struct jit_code {
	uint64_t start;
	/* On our monotonic clock. In a log that is not timed, the latest it can be. */
	uint64_t time;
	uint64_t copy; /* Where the file has the code's bytes, or 0. */
	uint32_t size;
	uint32_t name; /* A string; 0 where code has moved away. */
	uint32_t first_line, line_count;
	uint32_t previous; /* The number of the code before it in its bucket. */
};

/* All zero is an empty log. Codes are numbered from 1, in the order that they were added. */
struct jit_log {
	VECTOR(struct jit_code) codes;
	VECTOR(struct jit_line) lines;
	struct intern strings;
	size_t string_bytes;
	struct map buckets;
	uint64_t bucket_sizes; /* A bit for each that is in use. */
	bool is_timed;
	bool has_early_line; /* See jit_log_line(). */
};

void jit_log_deinit(struct jit_log *log);

/* These fail with the code EFBIG once the log is full. `text` ends at its first NUL, if any. */
MUST_CHECK struct error *jit_log_add_string(struct jit_log *log, struct bytes text, uint32_t *id);
MUST_CHECK struct error *jit_log_add_line(struct jit_log *log, struct jit_line line);
MUST_CHECK struct error *jit_log_add(struct jit_log *log, struct jit_code code);

/* The number of the last code that was put at `address` by `time`, or 0. */
uint32_t jit_log_latest(const struct jit_log *log, uint64_t address, uint64_t time);

/*
 * The code that ran at `address` all through the times `from` to `until`, or NULL. `*is_listed`
 * says whether any may have: it is true with NULL where code of two names may have.
 */
const struct jit_code *jit_log_find(const struct jit_log *log, uint64_t address, uint64_t from,
				    uint64_t until, bool *is_listed);

/* All zeros if the code has no lines. */
struct jit_line jit_log_line(const struct jit_log *log, const struct jit_code *code,
			     uint64_t address);

/* V8 and LLVM add this to the address of each line, for the ELF header of `perf inject`. */
enum {
	JIT_LINE_BIAS = 0x40
};

static inline const char *jit_log_string(const struct jit_log *log, uint32_t id)
{
	return id ? intern_data(&log->strings, id - 1) : "";
}
