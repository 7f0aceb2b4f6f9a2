#include "rows/sframe/consumers.h"

#include <inttypes.h>

/* What both need. Neither looks at section headers. */
static struct error *check_basics(const struct elf_file *elf, const struct sframe_section *section,
				  unsigned version)
{
	const struct elf_segment *segment = sframe_find_segment(elf);
	const struct elf_segment *load = segment ? elf_segment_at(elf, segment->address) : NULL;

	if (section->version != version)
		return error_new("it reads only version %u", version);
	if (!segment)
		return error_new("there is no PT_GNU_SFRAME");
	if (!load || !(load->flags & PF_R) ||
	    segment->memory_size > load->file_size - (segment->address - load->address))
		return error_new("PT_GNU_SFRAME is not inside one readable PT_LOAD");
	if (segment->memory_size < section->bytes.size)
		return error_new("PT_GNU_SFRAME is shorter in memory than its contents");
	if (!(section->flags & SFRAME_SORTED))
		return error_new("the functions are not marked as sorted");
	return NULL;
}

static struct error *check_rows_for_linux(const struct sframe_section *section,
					  struct sframe_function *function)
{
	uint32_t limit = function->repeat_size ? function->repeat_size : function->size, last = 0;

	if (!function->row_count)
		return error_new("it has no rows");
	if (function->row_count > function->size)
		return error_new("it has more rows than bytes");
	for (uint32_t i = 0; i < function->row_count; i++) {
		struct sframe_row row;

		TRY(sframe_row_parse(section, function, &row));
		if (!i && row.offset)
			return error_new("it has no row for its first byte");
		if (i && row.offset == last)
			return error_new("it has two rows at offset %u", last);
		if (row.offset >= limit)
			return error_new("it has a row at offset %u, past its end", row.offset);
		if (row.has_surplus_words)
			return error_new("it has surplus words in the row at offset %u",
					 row.offset);
		if (row.has_reserved_bit)
			return error_new("it sets a reserved bit in the row at offset %u",
					 row.offset);
		last = row.offset;
	}
	return NULL;
}

static struct error *check_functions_for_linux(const struct elf_file *elf,
					       const struct sframe_section *section)
{
	const struct elf_segment *text = NULL;
	uint64_t last = 0;

	for (uint32_t i = 0; i < section->function_count; i++) {
		struct sframe_function function;

		TRY(sframe_function_parse(section, i, &function));
		if (!i)
			text = elf_segment_at(elf, function.start);
		if (i && function.start == last)
			return error_new("two functions start at %#" PRIx64, last);
		if (elf_segment_at(elf, function.start) != text)
			return error_new("the functions are in more than one PT_LOAD");
		TRY(error_prefix(check_rows_for_linux(section, &function),
				 "the function at %#" PRIx64, function.start));
		last = function.start;
	}
	return NULL;
}

struct error *sframe_suits_linux(const struct elf_file *elf, const struct sframe_section *section)
{
	TRY(check_basics(elf, section, 3));
	if (!(section->flags & SFRAME_PCREL))
		return error_new("the functions' starts are not PC-relative");
	if (section->auxiliary_size)
		return error_new("there is an auxiliary header");
	if (!section->function_count || !section->row_count)
		return error_new("there are no %s", section->function_count ? "rows" : "functions");
	if (section->rows_offset < section->functions_offset)
		return error_new("the rows come before the functions");
	return check_functions_for_linux(elf, section);
}

struct error *sframe_suits_glibc(const struct elf_file *elf, const struct sframe_section *section)
{
	TRY(check_basics(elf, section, 2));
	if (section->functions_offset != (size_t)SFRAME_HEADER_SIZE + section->auxiliary_size)
		return error_new("the functions do not directly follow the header");
	if (section->rows_offset != section->functions_offset + section->functions_size)
		return error_new("the rows do not directly follow the functions");
	return NULL;
}
