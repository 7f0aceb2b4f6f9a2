/*
 * The rules that earlier walks have found. Part of walk/walker.h.
 *
 * The fast path looks a frame up by its very address. Behind that are the rows that searches have
 * found, since most new addresses lie in a row that has been seen. Rows alone would not do: those
 * of small functions lie so close that they push each other out.
 */
#pragma once

#include "walk/state.h"

static ALWAYS_INLINE struct cached_rule *cache_entry(struct walk *walk, uint64_t frame)
{
	return &walk->cache[(frame >> 1 ^ frame >> 12) & (WALK_CACHE_SIZE - 2)];
}

/*
 * The next walk is likely to share frames with the last. Each rule that it needs is a cache miss
 * that waits for the one before; these loads take them all at once.
 */
static ALWAYS_INLINE void cache_prefetch(struct walk *walk)
{
	for (uint64_t i = 1; i < WALK_RUN && i < walk->count; i++)
		PREFETCH(cache_entry(walk, walk->frames[i])->tag);
}

static ALWAYS_INLINE struct cached_rows *cache_rows_near(struct walk *walk, uint64_t address)
{
	return &walk->rows[address / WALK_ROW_BLOCK % WALK_ROW_SETS];
}

static ALWAYS_INLINE bool cache_find_row(struct walk *walk, uint64_t address, uint64_t *rule)
{
	const struct cached_rows *rows = cache_rows_near(walk, address);

#pragma GCC unroll 3
	for (int way = 0; way < WALK_ROW_WAYS; way++) {
		if (address + walk->salt - rows->starts[way] < rows->sizes[way]) {
			*rule = rows->rules[way];
			return true;
		}
	}
	return false;
}

/* Keeps the row that the last search found, in place of the oldest near it. */
static ALWAYS_INLINE void cache_add_row(struct walk *walk, uint64_t address, uint64_t rule)
{
	struct cached_rows *rows = cache_rows_near(walk, address);

#pragma GCC unroll 2
	for (int way = WALK_ROW_WAYS - 1; way; way--) {
		rows->starts[way] = rows->starts[way - 1];
		rows->rules[way] = rows->rules[way - 1];
		rows->sizes[way] = rows->sizes[way - 1];
	}
	rows->starts[0] = walk->extent.start + walk->salt;
	rows->rules[0] = rule;
	rows->sizes[0] = (uint32_t)walk->extent.size;
}
