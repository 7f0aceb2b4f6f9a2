/*
 * Stacks that were put into the profile a moment ago. A probe sends the same few again and again.
 */
#pragma once

#include "capture/sample.h"
#include "process/processes.h"
#include "walk/host.h"

enum {
	STACK_CACHE_SIZE = 1024
};

struct stack_cache {
	struct cached_stack {
		uint64_t key;
		uint32_t stack;
	} entries[STACK_CACHE_SIZE];
};

/*
 * Gives the place for a whole walk. If its `stack` is not 0, that is the walk's; otherwise the
 * caller may fill it in. The same frames find it for a tenth of a second, while the mappings stay
 * the same.
 */
struct cached_stack *stack_cache_find(struct stack_cache *cache, const struct process *process,
				      const struct sample *sample, const struct walk_result *walk);
