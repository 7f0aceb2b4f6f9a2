/* What a function does with the frame pointer, by its rows and, where they cannot say, its code. */
#pragma once

#include "audit/tally.h"
#include "rows/code/text.h"
#include "rows/rows.h"

/* The function is the `count` rows from `first` on, which belong to `rows`. */
enum frame_use frame_use_of(struct text *text, const struct row_set *rows, const struct row *first,
			    size_t count);
