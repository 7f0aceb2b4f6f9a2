#include "capture/tracers/alloc_heap.h"

#include <string.h>

void heap_deinit(struct heap *heap)
{
	VECTOR_DEINIT(&heap->blocks.all);
	map_deinit(&heap->block_index);
	VECTOR_DEINIT(&heap->mappings.all);
}

struct error *heap_add_block(struct heap *heap, struct allocation block)
{
	struct map_entry *entry;

	TRY(heap_take_block(heap, block.address, NULL));
	TRY(VECTOR_RESERVE(&heap->blocks.all, 1));
	TRY(map_enter(&heap->block_index, block.address, &entry));
	entry->number = heap->blocks.all.count;
	return VECTOR_PUSH(&heap->blocks.all, block);
}

struct error *heap_take_block(struct heap *heap, uint64_t address, struct allocation_list *taken)
{
	const struct map_entry *entry = map_find(&heap->block_index, address);
	struct allocation *block;

	if (!entry)
		return NULL;
	block = &heap->blocks.all.items[entry->number];
	if (taken)
		TRY(VECTOR_PUSH(&taken->all, *block));
	*block = heap->blocks.all.items[--heap->blocks.all.count];
	map_find(&heap->block_index, block->address)->number = entry->number;
	map_remove(&heap->block_index, address);
	return NULL;
}

static uint64_t end_of(const struct allocation *mapping)
{
	return mapping->address + mapping->bytes;
}

/* The index of the first mapping that ends above `address`. */
static size_t first_beyond(const struct heap *heap, uint64_t address)
{
	size_t count = VECTOR_UPPER_BOUND(&heap->mappings.all, address, address);

	return count && end_of(&heap->mappings.all.items[count - 1]) > address ? count - 1 : count;
}

bool heap_maps(const struct heap *heap, uint64_t address)
{
	size_t index = first_beyond(heap, address);

	return index < heap->mappings.all.count &&
	       heap->mappings.all.items[index].address <= address;
}

static struct error *insert(struct heap *heap, size_t index, struct allocation mapping)
{
	struct allocation *items;

	TRY(VECTOR_RESERVE(&heap->mappings.all, 1));
	items = heap->mappings.all.items;
	memmove(&items[index + 1], &items[index],
		(heap->mappings.all.count++ - index) * sizeof *items);
	items[index] = mapping;
	return NULL;
}

/* Leaves no mapping that lies on both sides of `address`. */
static struct error *split_at(struct heap *heap, uint64_t address)
{
	size_t index = first_beyond(heap, address);
	struct allocation upper;

	if (index == heap->mappings.all.count || heap->mappings.all.items[index].address >= address)
		return NULL;
	upper = heap->mappings.all.items[index];
	upper.bytes = end_of(&upper) - address;
	upper.address = address;
	TRY(insert(heap, index + 1, upper));
	heap->mappings.all.items[index].bytes -= upper.bytes;
	return NULL;
}

struct error *heap_take_range(struct heap *heap, uint64_t address, uint64_t size,
			      struct allocation_list *taken)
{
	struct allocation *items;
	size_t first, last;

	if (address + size <= address)
		return NULL;
	TRY(split_at(heap, address));
	TRY(split_at(heap, address + size));
	first = first_beyond(heap, address);
	last = first_beyond(heap, address + size);
	if (first == last)
		return NULL;
	items = heap->mappings.all.items;
	for (size_t i = first; taken && i < last; i++)
		TRY(VECTOR_PUSH(&taken->all, items[i]));
	memmove(&items[first], &items[last], (heap->mappings.all.count - last) * sizeof *items);
	heap->mappings.all.count -= last - first;
	return NULL;
}

struct error *heap_add_mapping(struct heap *heap, struct allocation mapping)
{
	TRY(heap_take_range(heap, mapping.address, mapping.bytes, NULL));
	return insert(heap, first_beyond(heap, mapping.address), mapping);
}
