/* A hash map from any 64-bit key to a number or a pointer. All zero is an empty map. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

struct map_entry {
	uint64_t key;
	union {
		uint64_t number;
		void *pointer;
	};
	bool used;
};

struct map {
	struct map_entry *entries;
	size_t count, capacity;
};

void map_deinit(struct map *map);

/* NULL if absent. The entry is good until the map next changes. */
struct map_entry *map_find(const struct map *map, uint64_t key);

/* The pointer stored under `key`, or NULL. */
void *map_get(const struct map *map, uint64_t key);

/* Finds the entry, or adds one that holds zero. */
MUST_CHECK struct error *map_enter(struct map *map, uint64_t key, struct map_entry **entry);
MUST_CHECK struct error *map_put(struct map *map, uint64_t key, void *pointer);
void map_remove(struct map *map, uint64_t key);

/* The first used entry at or after `index`, or NULL. */
struct map_entry *map_next(const struct map *map, size_t index);

/* The body must not add or remove entries. */
#define MAP_EACH(entry, map)                                      \
	for (struct map_entry *entry = map_next(map, 0); (entry); \
	     (entry) = map_next(map, (size_t)((entry) - (map)->entries) + 1))
