/* Listing the FDEs of a section in address order, and getting past damage on the way. */
#pragma once

#include "rows/cfi/entry.h"

struct listed_fde {
	uint64_t start;
	uint32_t size, offset;
};

struct cfi_damage {
	const char *problem; /* The first; NULL if there is none. */
	size_t offset;
	size_t skipped; /* Functions. */
};

struct fde_list {
	VECTOR(struct listed_fde) fdes;
	struct cfi_damage damage;
};

void fde_list_deinit(struct fde_list *list);

void cfi_damage_add(struct cfi_damage *damage, size_t offset, const char *problem,
		    size_t functions);

/* Fills the empty `list`. Where FDEs overlap, one ends at the start of the next. */
MUST_CHECK struct error *cfi_scan(struct cfi_parser *parser, struct fde_list *list);
