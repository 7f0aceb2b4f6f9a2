/* The rules that earlier walks have found. Part of walk/walker.h. */
#pragma once

#include "walk/state.h"

/* An interrupted frame goes to another set, where it pushes out no caller's rule. */
static ALWAYS_INLINE struct cache_set *cache_set_of(struct walk *walk, uint64_t frame)
{
	return &walk->cache[(frame >> WALK_CACHE_BLOCK_BITS ^ frame >> 46) % WALK_CACHE_SETS];
}

static ALWAYS_INLINE bool cache_serves(const struct walk *walk, const struct cache_set *set,
				       int way)
{
	return walk->at.frame + walk->salt - set->starts[way] < set->sizes[way];
}

static ALWAYS_INLINE struct cached_rule cache_get(const struct cache_set *set, int way)
{
	return (struct cached_rule){ set->starts[way], set->rules[way], set->sizes[way] };
}

static ALWAYS_INLINE void cache_put(struct cache_set *set, int way, struct cached_rule cached)
{
	set->starts[way] = cached.start;
	set->rules[way] = cached.rule;
	set->sizes[way] = cached.size;
}

/* Puts a rule first in its set. What was in `way` is lost, and those before it move back. */
static ALWAYS_INLINE uint64_t cache_put_first(struct cache_set *set, int way,
					      struct cached_rule cached)
{
	for (; way; way--)
		cache_put(set, way, cache_get(set, way - 1));
	cache_put(set, 0, cached);
	return cached.rule;
}

/*
 * The next walk is likely to share frames with the last. Each rule that it needs is a cache miss
 * that waits for the one before; these loads take them all at once.
 */
static ALWAYS_INLINE void cache_prefetch(struct walk *walk)
{
	for (uint64_t i = 1; i < WALK_RUN && i < walk->count; i++)
		PREFETCH(cache_set_of(walk, walk->frames[i])->starts[0]);
}
