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

/* Optimised code ends in exits, each of which deoptimises it for one check or call. */
enum v8_exit_field {
	V8_EXIT_TRANSLATION = 1,
	V8_EXIT_PC
};

/* The number of the exit that starts at `offset`, or -1. */
int64_t v8_exit_at(struct v8_heap *heap, const struct v8_code *code, uint64_t offset);
uint32_t v8_exit_field(struct v8_heap *heap, const struct v8_code *code, int64_t exit,
		       enum v8_exit_field field);

struct v8_place {
	uint64_t offset;
	bool is_interrupted; /* Otherwise it is a return address. */
};

/* Adds the frames at a place in the code of `outer`. */
bool v8_name_code(struct v8_functions *functions, struct v8_heap *heap, const struct v8_code *code,
		  struct v8_place place, const struct v8_function *outer,
		  struct managed_names *names);
