#include "base/intern.h"

#include <string.h>
#include <sys/auxv.h>

#include "base/hash.h"
#include "base/numbers.h"

enum {
	FIRST_BLOCK_SIZE = 1024,
	BLOCK_DOUBLINGS = 8
};

void intern_deinit(struct intern *table)
{
	VECTOR_EACH(block, &table->blocks)
		free(*block);
	free(table->blocks.items);
	free(table->entries.items);
	free(table->slots);
	*table = (struct intern){ 0 };
}

static uint32_t *probe(const struct intern *table, const void *data, size_t size, uint32_t hash)
{
	size_t mask = table->slot_count - 1, index = hash & mask;

	for (; table->slots[index]; index = (index + 1) & mask) {
		const struct interned *entry = &table->entries.items[table->slots[index] - 1];

		if (entry->hash == hash && entry->size == size &&
		    (!size || !memcmp(entry->data, data, size)))
			break;
	}
	return &table->slots[index];
}

/* The kernel gives each program 16 random bytes. */
static uint64_t secret_seed(void)
{
	const void *random = (const void *)getauxval(AT_RANDOM);

	return random ? hash_bytes(random, 16) : 0;
}

static struct error *grow(struct intern *table)
{
	size_t count = table->slot_count ? table->slot_count * 2 : 32;
	uint32_t *slots = calloc(count, sizeof *slots);

	if (!slots)
		return error_no_memory();
	for (uint32_t id = 0; id < intern_count(table); id++) {
		size_t index = table->entries.items[id].hash & (count - 1);

		while (slots[index])
			index = (index + 1) & (count - 1);
		slots[index] = id + 1;
	}
	if (!table->slots)
		table->seed = secret_seed();
	free(table->slots);
	table->slots = slots;
	table->slot_count = count;
	return NULL;
}

static struct error *store(struct intern *table, const void *data, size_t size, const void **copy)
{
	size_t needed = align_up(size + 1, 8);

	if (needed > table->room_size) {
		size_t usual = (size_t)FIRST_BLOCK_SIZE
			       << MIN(table->blocks.count, BLOCK_DOUBLINGS);
		char *block;

		TRY(VECTOR_RESERVE(&table->blocks, 1));
		block = malloc(MAX(needed, usual));
		if (!block)
			return error_no_memory();
		table->blocks.items[table->blocks.count++] = table->room = block;
		table->room_size = MAX(needed, usual);
	}
	if (size)
		memcpy(table->room, data, size);
	table->room[size] = '\0';
	*copy = table->room;
	table->room += needed;
	table->room_size -= needed;
	return NULL;
}

struct error *intern_add(struct intern *table, const void *data, size_t size, uint32_t *id)
{
	struct interned entry = { .size = (uint32_t)size };
	uint32_t *slot;

	if (size > INT32_MAX || table->entries.count >= INT32_MAX)
		return error_no_memory();
	if (table->entries.count * 2 >= table->slot_count)
		TRY(grow(table));
	entry.hash = (uint32_t)hash_seeded(table->seed, data, size);
	slot = probe(table, data, size, entry.hash);
	if (!*slot) {
		TRY(store(table, data, size, &entry.data));
		TRY(VECTOR_PUSH(&table->entries, entry));
		*slot = intern_count(table);
	}
	*id = *slot - 1;
	return NULL;
}

bool intern_find(const struct intern *table, const void *data, size_t size, uint32_t *id)
{
	uint32_t slot = 0;

	if (table->slot_count)
		slot = *probe(table, data, size, (uint32_t)hash_seeded(table->seed, data, size));
	*id = slot - 1;
	return slot != 0;
}
