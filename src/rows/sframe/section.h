/* Decodes an SFrame section as it is written: the header, each function, and each of its rows. */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"
#include "rows/rule.h"
#include "rows/sframe/format.h"

struct sframe_section {
	struct bytes bytes; /* As far as the header's lengths reach. */
	uint64_t address;
	const struct arch *arch;
	uint8_t version, flags, auxiliary_size;
	int8_t fixed_fp_offset, fixed_ra_offset;
	bool starts_from_field; /* SFRAME_PCREL, or as an assembler's relocations leave them. */
	uint32_t function_count, row_count;
	size_t functions_offset, functions_size, rows_offset, rows_size; /* Within `bytes`. */
};

struct sframe_function {
	uint64_t start;
	uint32_t size, row_count;
	uint8_t start_width; /* In bytes. */
	uint8_t repeat_size; /* 0 unless the rows describe a block that repeats. */
	bool is_signal, is_flexible, has_key_b;
	struct reader rows; /* At the next row. */
	uint32_t last_offset;
};

struct sframe_row {
	uint32_t offset; /* From the start of the function, or of the repeating block. */
	struct cfa_rule cfa;
	struct value_rule ra, fp;
	bool is_ra_signed, has_surplus_words;
	bool has_reserved_bit; /* In a flexible rule, which is then unknown. */
};

bool sframe_has_magic(struct bytes bytes);

/* `bytes` may run on past the section, and must outlive it. `address` is where they load. */
MUST_CHECK struct error *sframe_section_parse(struct bytes bytes, uint64_t address,
					      struct sframe_section *section);

/* `index` is below the function count. The start and size are set on failure too. */
MUST_CHECK struct error *sframe_function_parse(const struct sframe_section *section, uint32_t index,
					       struct sframe_function *function);

/* Reads the next of the function's `row_count` rows. */
MUST_CHECK struct error *sframe_row_parse(const struct sframe_section *section,
					  struct sframe_function *function, struct sframe_row *row);

/*
 * Functions can share rows, so a small section could describe billions. Whatever reads a whole
 * section stops at this many.
 */
static inline uint64_t sframe_row_limit(size_t section_size)
{
	return section_size + (1 << 17);
}

/* As a rule's flags. */
static inline uint32_t sframe_signing_flags(const struct sframe_function *function,
					    const struct sframe_row *row)
{
	return row->is_ra_signed ? RULE_RA_SIGNED | (function->has_key_b ? RULE_KEY_B : 0) : 0;
}
