/* The names and lines of CPython's code objects. */
#pragma once

#include "base/map.h"
#include "runtime/runtime.h"
#include "walk/runtimes/cpython_layout.h"

struct python_code {
	char *name, *file;
	uint64_t address, lines_address;
	uint32_t fingerprint, first_line;
	size_t lines_size;     /* Of the whole table, */
	VECTOR(uint8_t) lines; /* of which this is the beginning. */
};

/* All zero but `layout` is empty. */
struct python_codes {
	struct cpython_layout layout;
	struct map known;
	size_t bytes; /* Of names and lines, read since the set was last empty. */
};

void python_codes_deinit(struct python_codes *codes);

/* A note that makes no sense is ignored. */
MUST_CHECK struct error *python_codes_take_note(struct python_codes *codes, struct bytes note);

/* From a note, or else from the process if the object is still there. Otherwise NULL. */
struct python_code *python_codes_find(struct python_codes *codes,
				      const struct runtime_process *process, uint64_t address,
				      uint32_t fingerprint);

/* The line of the instruction at a byte offset; 0 if it has none, or that cannot be told. */
uint32_t python_code_line(struct python_codes *codes, struct python_code *code,
			  const struct runtime_process *process, uint32_t offset);
