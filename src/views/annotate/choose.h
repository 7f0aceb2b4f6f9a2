/* From what the user typed to one function of a profile. */
#pragma once

#include "views/frames.h"

/* A function is the same where it is inlined. */
static inline bool is_same_function(const struct frame *one, const struct frame *other)
{
	return !strcmp(one->name, other->name) && !strcmp(one->binary, other->binary);
}

MUST_CHECK struct error *annotate_choose(const struct frame_table *table, const char *wanted,
					 const struct frame **chosen);
