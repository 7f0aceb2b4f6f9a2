/* Compiling rows into the compact table of table/format.h. */
#pragma once

#include "rows/rows.h"
#include "table/format.h"

#define TABLE_MAX_BYTES (UINT64_C(1) << 30)

/* A stretch of the file's addresses with an index of its own. */
struct table_span {
	uint64_t base;
	uint32_t index, buckets;
};

struct table {
	/* From mmap, so that a kernel map of the same bytes can take their place. */
	uint32_t *words;
	size_t size; /* In bytes, and whole pages. */
	size_t row_count;
	VECTOR(struct table_span) spans;
	struct intern expressions; /* As in the rows. */
};

/* `rows` are finished, and of the native architecture. */
MUST_CHECK struct error *table_build(const struct row_set *rows, struct table *table);
void table_deinit(struct table *table);

/* The kernel memory that the table takes as a BPF map; 0 for one that is all zero. */
uint64_t table_footprint(const struct table *table);

/*
 * Describes a process's addresses from `start` on, where the file is loaded at `bias`. The region
 * stops at `end`, or sooner where another span begins. Its `table` is left to the caller.
 */
struct region table_region(const struct table *table, uint64_t start, uint64_t end, uint64_t bias);

static inline const uint32_t *table_page(const void *table, uint32_t number)
{
	const struct table *host = table;

	if (number >= host->size / TABLE_PAGE_BYTES)
		return NULL;
	return host->words + (size_t)number * TABLE_PAGE_WORDS;
}
