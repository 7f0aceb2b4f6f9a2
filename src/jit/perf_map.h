/* perf-PID.map: for each piece of code, a line "START SIZE NAME" with hexadecimal numbers. */
#pragma once

#include "jit/log.h"

/* All zero is the start of a file. */
struct perf_map {
	size_t line_count;
	size_t first_bad_line; /* Counting from 1. Bad lines are skipped. */
};

/*
 * Adds the whole lines of `text` to `log`, as written by `time`, and gives in `*used` how many
 * bytes they took. With `is_end`, the last line needs no line end.
 */
MUST_CHECK struct error *perf_map_parse(struct perf_map *map, struct bytes text, bool is_end,
					uint64_t time, struct jit_log *log, size_t *used);
