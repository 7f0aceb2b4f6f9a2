/* Branch records or a shadow stack as a list of calls, and where a walk's frames lie in it. */
#pragma once

#include "walk/host.h"

struct kept_call {
	uint64_t returns_to;
	uint64_t callee; /* Only branch records have it. */
	bool is_signal;	 /* The kernel made this call, and it returns to the trampoline. */
};

struct kept_calls {
	struct kept_call items[SHADOW_BYTES / 8]; /* Innermost first. */
	size_t count;
};

void calls_of_branches(struct kept_calls *calls, const struct walk_target *target);
/* Without the shadow stack pointer, the list begins with calls that have returned. */
void calls_of_shadow_stack(struct kept_calls *calls, const struct walk_target *target);

/*
 * Matches the frames from `first` on with the calls from `*next` on, one for one, and moves `*next`
 * past them. Gives the first frame that differs or has no call left, or the walk's count.
 */
size_t calls_match(const struct kept_calls *calls, size_t *next, const struct walk_result *walk,
		   size_t first);

/* The first call beyond a walk's frames, where calls may be missing or left over. */
size_t calls_pass_loosely(const struct kept_calls *calls, const struct walk_result *walk);

/* The same where none is, but the list may begin anywhere. False unless just one place fits. */
bool calls_pass_uniquely(const struct kept_calls *calls, const struct walk_result *walk,
			 size_t *next);
