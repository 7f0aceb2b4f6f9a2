#include "capture/stack_cache.h"

#include "base/hash.h"

/* After this many bits of nanoseconds the frames are looked up again, which keeps their tables. */
enum {
	LIFETIME_BITS = 27
};

struct cached_stack *stack_cache_find(struct stack_cache *cache, const struct process *process,
				      const struct sample *sample, const struct walk_result *walk)
{
	const uint64_t parts[] = {
		hash_bytes(walk->frames, walk->count * sizeof *walk->frames),
		hash_bytes(sample->kernel_frames, sample->kernel_count * sizeof *walk->frames),
		process->salt,
		process->space.serial,
		sample->serial,
		sample->count,
		sample->time >> LIFETIME_BITS,
	};
	uint64_t key = hash_bytes(parts, sizeof parts);
	struct cached_stack *entry = &cache->entries[key % STACK_CACHE_SIZE];

	if (entry->key != key)
		*entry = (struct cached_stack){ key, 0 };
	return entry;
}
