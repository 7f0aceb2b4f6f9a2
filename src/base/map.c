#include "base/map.h"

#include <stdlib.h>

#include "base/hash.h"

void map_deinit(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}

static size_t home_of(const struct map *map, uint64_t key)
{
	return hash_mix(0, key) & (map->capacity - 1);
}

/* The entry that holds `key`, or the free one where it belongs. */
static struct map_entry *probe(const struct map *map, uint64_t key)
{
	size_t index = home_of(map, key);

	while (map->entries[index].used && map->entries[index].key != key)
		index = (index + 1) & (map->capacity - 1);
	return &map->entries[index];
}

struct map_entry *map_find(const struct map *map, uint64_t key)
{
	struct map_entry *entry = map->count ? probe(map, key) : NULL;

	return entry && entry->used ? entry : NULL;
}

void *map_get(const struct map *map, uint64_t key)
{
	const struct map_entry *entry = map_find(map, key);

	return entry ? entry->pointer : NULL;
}

static struct error *grow(struct map *map)
{
	struct map grown = { .count = map->count,
			     .capacity = map->capacity ? map->capacity * 2 : 16 };

	grown.entries = calloc(grown.capacity, sizeof *grown.entries);
	if (!grown.entries)
		return error_no_memory();
	MAP_EACH(entry, map)
		*probe(&grown, entry->key) = *entry;
	free(map->entries);
	*map = grown;
	return NULL;
}

struct error *map_enter(struct map *map, uint64_t key, struct map_entry **entry)
{
	if (map->count * 4 >= map->capacity * 3)
		TRY(grow(map));
	*entry = probe(map, key);
	if (!(*entry)->used) {
		**entry = (struct map_entry){ .key = key, .used = true };
		map->count++;
	}
	return NULL;
}

struct error *map_put(struct map *map, uint64_t key, void *pointer)
{
	struct map_entry *entry;

	TRY(map_enter(map, key, &entry));
	entry->pointer = pointer;
	return NULL;
}

void map_remove(struct map *map, uint64_t key)
{
	const struct map_entry *entry = map_find(map, key);
	size_t mask = map->capacity - 1, hole;

	if (!entry)
		return;
	/* Move later entries of the same run back, so that no probe stops at the hole. */
	hole = (size_t)(entry - map->entries);
	for (size_t next = (hole + 1) & mask; map->entries[next].used; next = (next + 1) & mask) {
		size_t home = home_of(map, map->entries[next].key);

		if (((next - home) & mask) >= ((next - hole) & mask)) {
			map->entries[hole] = map->entries[next];
			hole = next;
		}
	}
	map->entries[hole].used = false;
	map->count--;
}

struct map_entry *map_next(const struct map *map, size_t index)
{
	for (; index < map->capacity; index++)
		if (map->entries[index].used)
			return &map->entries[index];
	return NULL;
}
