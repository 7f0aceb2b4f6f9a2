/* Reading many small things from a process at one moment, a page at a time. */
#pragma once

#include "base/map.h"
#include "runtime/runtime.h"

/*
 * The process chooses how long its lists and strings are. So each read is charged its size and a
 * fee, and once this much is spent, all fail.
 */
enum {
	MEMORY_BUDGET = 256 << 20
};

/* All zero but `process` is ready for use. A read that fails gives zeros, and sets `failed`. */
struct memory {
	const struct runtime_process *process;
	struct map blocks;
	uint64_t spent;
	bool failed;
};

void memory_deinit(struct memory *memory);

bool memory_read(struct memory *memory, uint64_t address, void *into, size_t size);
/* For what is large, or must be fresh. It uses no blocks, and leaves `failed` as it is. */
bool memory_read_now(struct memory *memory, uint64_t address, void *into, size_t size);
/* `size` is at most 8. */
uint64_t memory_number(struct memory *memory, uint64_t address, size_t size);
/* A string that ends in a NUL, cut to fit. */
void memory_string(struct memory *memory, uint64_t address, char *text, size_t size);
