#include "runtime/memory.h"

#include "base/numbers.h"

/* A system call costs as much as copying a few of these. */
enum {
	BLOCK_SIZE = 1024,
	MOST_BLOCKS = 1 << 14,
	CALL_FEE = 1024,
	BLOCK_FEE = 64,
};

void memory_deinit(struct memory *memory)
{
	MAP_EACH(entry, &memory->blocks)
		free(entry->pointer);
	map_deinit(&memory->blocks);
}

static bool charge(struct memory *memory, uint64_t cost)
{
	memory->spent += cost;
	return memory->spent <= MEMORY_BUDGET;
}

bool memory_read_now(struct memory *memory, uint64_t address, void *into, size_t size)
{
	return charge(memory, CALL_FEE + size) &&
	       runtime_read(memory->process, address, into, size);
}

static const uint8_t *block_at(struct memory *memory, uint64_t start)
{
	const uint8_t *known = map_get(&memory->blocks, start);
	AUTO_FREE uint8_t *block = NULL;
	struct error *error;

	if (known || memory->blocks.count == MOST_BLOCKS)
		return known;
	block = malloc(BLOCK_SIZE);
	if (!block || !memory_read_now(memory, start, block, BLOCK_SIZE))
		return NULL;
	error = map_put(&memory->blocks, start, block);
	error_destroy(error);
	return error ? NULL : TAKE(block);
}

bool memory_read(struct memory *memory, uint64_t address, void *into, size_t size)
{
	bool is_paid = charge(memory, BLOCK_FEE + size);

	for (size_t done = 0, count; done < size; done += count) {
		size_t offset = (address + done) % BLOCK_SIZE;
		const uint8_t *block = is_paid ? block_at(memory, address + done - offset) : NULL;

		if (!block) {
			memset(into, 0, size);
			memory->failed = true;
			return false;
		}
		count = MIN(size - done, BLOCK_SIZE - offset);
		memcpy((char *)into + done, block + offset, count);
	}
	return true;
}

uint64_t memory_number(struct memory *memory, uint64_t address, size_t size)
{
	uint64_t number = 0;

	memory_read(memory, address, &number, size);
	return number;
}

void memory_string(struct memory *memory, uint64_t address, char *text, size_t size)
{
	size_t length = 0;

	while (length + 1 < size &&
	       (text[length] = (char)memory_number(memory, address + length, 1)))
		length++;
	text[length] = '\0';
}
