/* A process for a runtime's step to walk. It has one page of each kind, and nothing between. */
#pragma once

#include "system_files.h"
#include "walk/host.h"

enum page {
	CODE,
	STACK,
	HEAP,
	PAGES
};

enum {
	PAGE_BYTES = 4096,
	PAGE_DISTANCE = 1 << 18,

	/* Offsets in those pages. */
	PC = 0x140,
	FP = 0x100,
};

struct process {
	uint8_t pages[PAGES][PAGE_BYTES];
	enum runtime_id runtime;
	uint64_t layout[RUNTIME_LAYOUT_BYTES / 8];
};

static inline uint64_t address_in(enum page page, uint64_t offset)
{
	return ((uint64_t)page + 1) * PAGE_DISTANCE + offset;
}

static inline void put(struct process *process, enum page page, uint64_t offset, uint64_t word)
{
	memcpy(&process->pages[page][offset], &word, sizeof word);
}

static inline bool read_live(void *context, uint64_t address, void *into, size_t size)
{
	const struct process *process = context;
	uint64_t page = address / PAGE_DISTANCE - 1, offset = address % PAGE_DISTANCE;

	if (page >= PAGES || offset + size > PAGE_BYTES)
		return false;
	memcpy(into, &process->pages[page][offset], size);
	return true;
}

static inline size_t read_stack(void *context, uint64_t address, void *into, size_t size)
{
	return read_live(context, address, into, size) ? size : 0;
}

static inline bool find_code(void *context, uint64_t address, struct walk_code *code)
{
	const struct process *process = context;

	*code = (struct walk_code){ .region = { .start = address_in(CODE, 0),
						.size = PAGE_BYTES,
						.runtime = (uint16_t)(process->runtime + 1),
						.table = REGION_ANONYMOUS } };
	return address - code->region.start < PAGE_BYTES;
}

static inline const uint64_t *find_layout(void *context, unsigned runtime)
{
	(void)runtime;
	return ((const struct process *)context)->layout;
}

/* Walks from a frame at FP that waits at PC, and copies the first `count` words. */
static inline void walk_process(struct process *process, uint64_t *frames, size_t count)
{
	const struct walk_target target = { find_code,
					    read_stack,
					    process,
					    .salt = UINT64_C(0x9e3779b97f4a7c15),
					    .find_layout = find_layout,
					    .read_live = read_live,
					    .is_stopped = true };
	const struct walk_position start = {
		.frame = address_in(CODE, PC - 1),
		.registers = { [NATIVE_SP] = address_in(STACK, FP - 96),
			       [NATIVE_FP] = address_in(STACK, FP) },
		.known = 1U << NATIVE_SP | 1U << NATIVE_FP,
	};
	AUTO_PTR(walker) walker = NULL;
	struct walk_result result;

	assert_succeeds(walker_create(&walker));
	result = walker_walk(walker, &target, &start, NULL, 0);
	require(result.count >= count);
	memcpy(frames, result.frames, count * sizeof *frames);
}
