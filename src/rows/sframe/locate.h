/* Finding a file's SFrame. */
#pragma once

#include "elf/file.h"
#include "rows/sframe/section.h"

/* All zero is a file with none. */
struct located_sframe {
	struct elf_data contents;
	/*
	 * One, unless a linker that does not know SFrame has put its inputs' sections end to end,
	 * as gold, lld and mold do.
	 */
	VECTOR(struct sframe_section) sections;
};

void located_sframe_deinit(struct located_sframe *sframe);

/* The file's PT_GNU_SFRAME, or its section header; NULL if absent or empty. */
const struct elf_segment *sframe_find_segment(const struct elf_file *elf);
const struct elf_section *sframe_find_section(const struct elf_file *elf);

static inline bool sframe_is_present(const struct elf_file *elf)
{
	return sframe_find_segment(elf) || sframe_find_section(elf);
}

/*
 * Reads by the segment, as consumers do, or failing that by the section header. A relocatable
 * object's is refused. After a failure, `sections` holds those that came before it.
 */
MUST_CHECK struct error *sframe_locate(const struct elf_file *elf, struct located_sframe *sframe);

/* Fills `sections` from `contents`. */
MUST_CHECK struct error *sframe_parse_contents(struct located_sframe *sframe);

/* Whether the function lies inside one executable segment. */
bool sframe_function_is_code(const struct elf_file *elf, const struct sframe_function *function);
