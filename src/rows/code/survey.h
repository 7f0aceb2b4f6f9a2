/* A first reading of the uncovered code, straight through: what jumps where, and what returns. */
#pragma once

#include "base/map.h"
#include "rows/code/gaps.h"

struct survey {
	struct text text;
	const struct row_set *known;
	struct gaps gaps;		      /* Their bytes have MARK_OPEN. */
	VECTOR(uint64_t) before_system_calls; /* The instruction before each. */
	struct map fatal;		      /* The functions and GOT slots of fatal.h. */
	struct map examined;		      /* Callees that have unwind data. */
	struct map data; /* Addresses that instructions name. A jump table ends at the next. */
};

/* Sets every mark but MARK_DONE and MARK_DISPUTED. `known` must outlive the survey. */
MUST_CHECK struct error *survey_init(struct survey *survey, const struct elf_file *elf,
				     const struct row_set *known);
void survey_deinit(struct survey *survey);
