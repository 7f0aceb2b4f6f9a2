/* Makes two profiles agree on what stands below their outermost frames. */
#pragma once

#include "views/frames.h"

/* Drops process names where they would keep equal stacks apart. The tables stay good. */
MUST_CHECK struct error *diff_align(struct profile *const profiles[2],
				    const struct frame_table tables[2]);
