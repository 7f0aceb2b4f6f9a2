#include "profile/pair_index.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

void pair_index_deinit(struct pair_index *index)
{
	free(index->slots);
	*index = (struct pair_index){ 0 };
}

static uint64_t key_at(const void *items, size_t position)
{
	uint64_t key;

	memcpy(&key, (const char *)items + position * PAIR_SIZE, PAIR_SIZE);
	return key;
}

static uint32_t *probe(const struct pair_index *index, const void *items, uint64_t key)
{
	size_t mask = index->slot_count - 1, at = hash_mix(0, key) & mask;

	while (index->slots[at] && key_at(items, index->slots[at] - 1) != key)
		at = (at + 1) & mask;
	return &index->slots[at];
}

static struct error *grow(struct pair_index *index, const void *items)
{
	struct pair_index grown = { .slot_count = index->slot_count ? index->slot_count * 2 : 32 };

	grown.slots = calloc(grown.slot_count, sizeof *grown.slots);
	if (!grown.slots)
		return error_no_memory();
	for (size_t i = 0; i < index->slot_count; i++)
		if (index->slots[i])
			*probe(&grown, items, key_at(items, index->slots[i] - 1)) = index->slots[i];
	free(index->slots);
	*index = grown;
	return NULL;
}

struct error *pair_index_enter(struct pair_index *index, const void *items, size_t count,
			       const void *pair, uint32_t *position)
{
	uint32_t *slot;

	if (count >= UINT32_MAX)
		return error_no_memory();
	if (count * 2 >= index->slot_count)
		TRY(grow(index, items));
	slot = probe(index, items, key_at(pair, 0));
	if (!*slot)
		*slot = (uint32_t)count + 1;
	*position = *slot - 1;
	return NULL;
}
