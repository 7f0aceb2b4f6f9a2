/* The machine code that V8 has compiled, and the calls that a place in it stands for. */
#pragma once

#include "runtime/v8/functions.h"

struct v8_code {
	uint64_t object, start, size;
	unsigned kind;
	uint64_t data; /* DeoptimizationData, or for baseline code the BytecodeArray. */
};

/* `starts` remembers where code began, for the pages that have been asked about. */
bool v8_find_code(struct v8_heap *heap, struct map *starts, uint64_t pc, struct v8_code *code);

/* The SharedFunctionInfo that optimised code was compiled from, or 0. */
uint64_t v8_optimised_function(struct v8_heap *heap, const struct v8_code *code);

/* Adds the frames at an offset in the code of `outer`. */
bool v8_name_code(struct v8_functions *functions, struct v8_heap *heap, const struct v8_code *code,
		  uint64_t offset, const struct v8_function *outer, struct managed_names *names);
