/*
 * A profile as the flame graph page reads it: tables of distinct rows, all of whose fields are
 * 32-bit numbers. Row 0 of each table is all zero, and means "none".
 */
#pragma once

#include "views/frames.h"

/* The kind of the row that stands above the outermost frames of a process. */
#define HTML_KIND_PROCESS (FRAME_TRUNCATED + 1)

/* One row for a function, whether it was called or inlined. */
struct html_function {
	uint32_t name, module; /* Strings. */
	uint32_t kind;
};

struct html_frame {
	uint32_t function, inlined;
	uint32_t file, line;
};

/* Comes after its parent. An inlined call has a stack of its own. */
struct html_stack {
	uint32_t parent, frame;
};

/* A thread has a row for each of its cgroups, and each reason that cut its stacks. */
struct html_thread {
	uint32_t process, pid;
	uint32_t name, tid;
	uint32_t truncated, cgroup; /* Strings. */
};

struct html_sample {
	uint32_t stack, thread;
};

struct html_tables {
	struct frame_table source;
	struct intern strings, functions, frames, stacks, threads;
	VECTOR(struct html_sample) samples; /* One for each of the profile's, in the same order. */
};

/* `tables` starts as all zero. */
MUST_CHECK struct error *html_tables_init(struct html_tables *tables, const struct profile *profile,
					  const struct view_options *options);
void html_tables_deinit(struct html_tables *tables);
