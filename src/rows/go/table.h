/*
 * The PC table of a 64-bit program from Go 1.18 or later: its functions, and what each says about
 * an address. The runtime needs the table, so stripping leaves it. It is untrusted.
 */
#pragma once

#include "base/reader.h"

enum {
	GO_HEADER_BYTES = 72
};

struct go_table {
	uint64_t text; /* The address from which functions are counted. */
	uint32_t count;
	uint8_t quantum; /* The unit of an instruction's length. */
	bool is_before_1_20;
	struct bytes names, units, files, values, functions;
};

/* Of the two architectures that have rows. */
static inline bool go_table_is_arm64(const struct go_table *table)
{
	return table->quantum == 4;
}

enum go_function_flag {
	GO_TOP_FRAME = 1,
	GO_WRITES_SP = 2, /* In a way that its `heights` do not follow. */
	GO_ASSEMBLY = 4,
};

struct go_function {
	uint64_t start, end; /* With the padding after it. */
	const char *name;
	uint32_t flags, unit;
	uint32_t start_line; /* 0 before Go 1.20. */
	/* Each names a series, or is 0. A height is the bytes pushed since the function's entry. */
	uint32_t heights, files, lines, inlined;
	uint32_t inline_tree; /* An offset in the module's function data, or UINT32_MAX. */
};

/* Whether `bytes` begin with a header in one of the known formats. */
bool go_table_has_header(struct bytes bytes);

/* `bytes` must outlive the table. */
MUST_CHECK struct error *go_table_init(struct go_table *table, struct bytes bytes, uint64_t text);

/* False if the function's record is damaged. `index` is below `table->count`. */
bool go_table_function(const struct go_table *table, uint32_t index, struct go_function *function);
bool go_table_find(const struct go_table *table, uint64_t address, struct go_function *function);

/* NULL unless a name begins at `offset`. */
const char *go_table_name(const struct go_table *table, uint32_t offset);
/* The file for a value in a function's `files`, or NULL. */
const char *go_table_file(const struct go_table *table, const struct go_function *function,
			  int32_t number);

/* A series gives a value for each range of a function's addresses. */
struct go_series {
	struct reader reader;
	uint64_t start, end, limit;
	int32_t value;
	uint8_t quantum;
};

struct go_series go_series_of(const struct go_table *table, const struct go_function *function,
			      uint32_t series);
/* Moves to the next range, which is never empty. False at the end, or at damage. */
bool go_series_next(struct go_series *series);
/* Moves on to the range that holds `address`, and gives its value, or -1. */
int32_t go_series_seek(struct go_series *series, uint64_t address);

static inline int32_t go_table_value(const struct go_table *table,
				     const struct go_function *function, uint32_t series,
				     uint64_t address)
{
	struct go_series values = go_series_of(table, function, series);

	return go_series_seek(&values, address);
}
