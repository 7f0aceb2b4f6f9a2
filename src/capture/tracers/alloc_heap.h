/* What one address space has allocated, and not yet released. */
#pragma once

#include "base/map.h"
#include "profile/profile.h"

/* A block from an allocator, or what is left of a mapping. */
struct allocation {
	uint64_t address;
	uint64_t objects, bytes; /* Those that it stands for. */
	struct profile_sample stack;
};

struct allocation_list {
	VECTOR(struct allocation) all;
};

/* All zero is an empty heap. */
struct heap {
	struct allocation_list blocks;
	struct map block_index;		 /* By address. */
	struct allocation_list mappings; /* Sorted, and none overlaps. */
};

void heap_deinit(struct heap *heap);

/* Each replaces what was there. */
MUST_CHECK struct error *heap_add_block(struct heap *heap, struct allocation block);
MUST_CHECK struct error *heap_add_mapping(struct heap *heap, struct allocation mapping);

/* Each appends what it removes to `taken`, which may be NULL. */
MUST_CHECK struct error *heap_take_block(struct heap *heap, uint64_t address,
					 struct allocation_list *taken);
MUST_CHECK struct error *heap_take_range(struct heap *heap, uint64_t address, uint64_t size,
					 struct allocation_list *taken);

bool heap_maps(const struct heap *heap, uint64_t address);
