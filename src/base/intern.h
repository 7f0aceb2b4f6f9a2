/* Gives each distinct run of bytes a number, counting from 0. All zero is an empty table. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/vector.h"

struct interned {
	const void *data; /* Aligned to 8, followed by a NUL, and never moved. */
	uint32_t size;
	uint32_t hash;
};

struct intern {
	VECTOR(struct interned) entries;
	uint32_t *slots; /* An entry's number plus one, or 0. */
	size_t slot_count;
	uint64_t seed; /* Secret, so that names cannot be made to collide. */
	VECTOR(char *) blocks;
	char *room;
	size_t room_size;
};

void intern_deinit(struct intern *table);

/* A struct used as a key must have no padding, or have it zeroed. */
MUST_CHECK struct error *intern_add(struct intern *table, const void *data, size_t size,
				    uint32_t *id);
bool intern_find(const struct intern *table, const void *data, size_t size, uint32_t *id);

static inline const void *intern_data(const struct intern *table, uint32_t id)
{
	return table->entries.items[id].data;
}

static inline size_t intern_size(const struct intern *table, uint32_t id)
{
	return table->entries.items[id].size;
}

static inline uint32_t intern_count(const struct intern *table)
{
	return (uint32_t)table->entries.count;
}
