/* Taking a stuck walk further with branch records or a shadow stack. For walk/host.c. */
#pragma once

#include "walk/calls.h"
#include "walk/reach.h"

/* Working memory. All zero is empty. */
struct bridge {
	struct kept_calls calls;
	struct reach_cache reaches;
	uint64_t frames[WALK_MAX_FRAMES];
};

/* `stuck` is the walker's last result. The new one's frames last until the next call. */
struct walk_result bridge_walk(struct bridge *bridge, struct walker *walker,
			       const struct walk_target *target, const struct walk_result *stuck);
