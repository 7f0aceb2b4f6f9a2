/* The code that has no unwind data, and what the size of a file means for reading it. */
#pragma once

#include "rows/code/text.h"
#include "rows/rows.h"

struct gap {
	uint64_t start, end;
};

struct gaps {
	VECTOR(struct gap) list; /* Sorted. */
	bool skips_symbols;	 /* They would take more memory than these gaps are worth. */
};

/* Makes the empty `gaps` those between the finished `known` rows that are worth reading. */
MUST_CHECK struct error *gaps_init(struct gaps *gaps, const struct text *text,
				   const struct row_set *known);
void gaps_deinit(struct gaps *gaps);

/* Whether to fill a file's gaps costs far less than it did to read the `known` rows. */
bool gaps_are_cheap_to_fill(const struct elf_file *elf, const struct row_set *known);

/* Whether a file has so much code that its rows, or its symbols, take tens of megabytes. */
bool code_is_huge(const struct elf_file *elf);
