/* JavaScript functions and their scripts, read once and remembered. */
#pragma once

#include "runtime/v8/heap.h"

struct v8_script {
	uint64_t id;
	int32_t line_offset;
	VECTOR(uint32_t) line_ends; /* Empty if the source could not be read. */
	char name[];
};

struct v8_function {
	uint32_t fingerprint, start_line;
	bool is_wasm;			/* It stands for an export of a module. */
	const struct v8_script *script; /* May be NULL. */
	char name[];
};

/* All zero is empty. What it gives out lasts until v8_functions_trim(). */
struct v8_functions {
	struct map functions, scripts; /* By address; the last that was seen there. */
	VECTOR(struct v8_function *) all_functions;
	VECTOR(struct v8_script *) all_scripts;
	size_t bytes;
};

void v8_functions_deinit(struct v8_functions *functions);
/* Forgets everything if it has grown large. */
void v8_functions_trim(struct v8_functions *functions);

/* The function whose SharedFunctionInfo is at `shared` now, or NULL. */
const struct v8_function *v8_function_at(struct v8_functions *functions, struct v8_heap *heap,
					 uint64_t shared);
/* The one that was there with that fingerprint, or NULL. */
const struct v8_function *v8_function_find(struct v8_functions *functions, struct v8_heap *heap,
					   uint64_t shared, uint32_t fingerprint);

/* The function's BytecodeArray, or 0. */
uint64_t v8_bytecode_of(struct v8_heap *heap, uint64_t shared);

/* Adds a frame at a position in the script, which is negative if unknown. False if it is full. */
bool v8_add_frame(const struct v8_function *function, int32_t position,
		  struct managed_names *names);
