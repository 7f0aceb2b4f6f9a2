/* What the fuzzers of unwind data share. */
#pragma once

#include <elf.h>

#include "base/numbers.h"
#include "elf/file.h"
#include "fuzz.h"
#include "rows/rows.h"

/* Where an input that is only part of a program loads. */
#define FUZZ_ADDRESS UINT64_C(0x400000)

static inline const struct arch *fuzz_arch(bool is_arm64)
{
	return is_arm64 ? &arch_arm64 : &arch_x86_64;
}

static inline struct bytes fuzz_rest(struct reader *input)
{
	size_t size = reader_left(input);

	return (struct bytes){ reader_take(input, size), size };
}

/* A program of one segment, with no headers for mutations to be wasted on. */
static inline struct elf_file *fuzz_program_of(struct bytes contents, const struct arch *arch)
{
	struct elf_file *elf = calloc(1, sizeof *elf);
	const struct elf_segment all = { .type = PT_LOAD,
					 .flags = PF_R | PF_W | PF_X,
					 .address = FUZZ_ADDRESS,
					 .file_size = contents.size,
					 .memory_size = contents.size,
					 .alignment = 4096 };

	FUZZ_REQUIRE(elf);
	*elf = (struct elf_file){ .name = strdup("input"),
				  .fd = fuzz_file_of(contents.data, contents.size).fd,
				  .size = contents.size,
				  .arch = arch,
				  .is_64_bit = true,
				  .type = ET_DYN };
	FUZZ_REQUIRE(elf->name && !VECTOR_PUSH(&elf->segments, all));
	return elf;
}

static inline void fuzz_check_value(const struct row_set *rows, struct value_rule value)
{
	FUZZ_REQUIRE(value.kind <= VALUE_UNKNOWN && !value.zero);
	if (value.kind == VALUE_LOAD || value.kind == VALUE_SUM)
		FUZZ_REQUIRE(value.base == RULE_BASE_CFA ||
			     value.base < rows->arch->register_count);
	if (value.kind == VALUE_EXPRESSION || value.kind == VALUE_EXPRESSION_LOAD)
		FUZZ_REQUIRE((uint32_t)value.offset < intern_count(&rows->expressions));
}

/* A walker takes a rule's numbers as indexes. */
static inline void fuzz_check_rule(const struct row_set *rows, const struct rule *rule)
{
	FUZZ_REQUIRE(rule->cfa.kind <= CFA_UNKNOWN && rule->source < SOURCE_COUNT);
	if (rule->cfa.kind == CFA_EXPRESSION)
		FUZZ_REQUIRE((uint64_t)rule->cfa.offset < intern_count(&rows->expressions));
	else if (rule->cfa.kind != CFA_UNKNOWN)
		FUZZ_REQUIRE(MAX(rule->cfa.base, rule->cfa.index) < rows->arch->register_count);
	fuzz_check_value(rows, rule->ra);
	for (size_t i = 0; i < RULE_REGISTERS; i++)
		fuzz_check_value(rows, rule->registers[i]);
}

/* What consumers take for granted in finished rows. */
static inline void fuzz_check_rows(const struct row_set *rows)
{
	uint64_t end = 0;

	VECTOR_EACH(row, &rows->rows) {
		FUZZ_REQUIRE(row->start >= end && row_end(row) > row->start);
		FUZZ_REQUIRE(row->rule < intern_count(&rows->rules));
		end = row_end(row);
	}
	for (uint32_t i = 0; i < intern_count(&rows->rules); i++)
		fuzz_check_rule(rows, row_set_rule(rows, i));
}

static inline uint64_t fuzz_bytes_covered(const struct row_set *rows)
{
	uint64_t bytes = 0;

	VECTOR_EACH(row, &rows->rows)
		bytes += row->size;
	return bytes;
}
