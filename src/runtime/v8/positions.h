/* From places in bytecode and machine code to places in a script. */
#pragma once

#include "runtime/v8/heap.h"

/* Each is negative if there is none. */
struct v8_position {
	int32_t in_script;
	int32_t inlining; /* An index among the calls that optimised code has inlined. */
};

struct v8_position v8_unpack_position(uint64_t packed);

/* The last entry at or before `offset` in a table of source positions. False if unreadable. */
bool v8_find_position(struct v8_heap *heap, uint64_t table, int64_t offset,
		      struct v8_position *position);

/* Where in its script a bytecode is; negative if that is unknown. */
int32_t v8_bytecode_position(struct v8_heap *heap, uint64_t bytecode, int64_t offset);

/* The same for an offset in baseline code, whose `table` has the size of each bytecode's code. */
int32_t v8_baseline_position(struct v8_heap *heap, uint64_t bytecode, uint64_t table,
			     uint64_t offset);
