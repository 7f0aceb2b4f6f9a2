/* The functions and inlined calls of one unit, by address. */
#pragma once

#include "symbols/dwarf/split.h"

#define NO_CALLER UINT32_MAX

struct scope {
	Dwarf_Die die;
	uint32_t caller; /* The earlier scope that this is inlined into, or NO_CALLER. */
};

/* All zero is empty. */
struct scopes {
	VECTOR(struct scope) list;
	struct spans spans; /* Their numbers index `list`, so the highest is the innermost. */
};

/* `split` is the unit that `root` belongs to, or NULL. After a failure, `scopes` is empty. */
MUST_CHECK struct error *scopes_read(struct scopes *scopes, Dwarf_Die *root,
				     const struct split_unit *split);
void scopes_deinit(struct scopes *scopes);

/* Adds the code of an entry that is not in a split unit. */
MUST_CHECK struct error *scopes_add_spans(Dwarf_Die *die, uint32_t number, struct spans *spans);
