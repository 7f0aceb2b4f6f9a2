#include "rows/sframe/locate.h"

void located_sframe_deinit(struct located_sframe *sframe)
{
	elf_data_deinit(&sframe->contents);
	VECTOR_DEINIT(&sframe->sections);
}

const struct elf_segment *sframe_find_segment(const struct elf_file *elf)
{
	const struct elf_segment *segment = elf_find_segment(elf, PT_GNU_SFRAME);
	const struct elf_section *section = elf_find_section(elf, SFRAME_SECTION_NAME);

	/* A debug file keeps the headers of its program, without the contents. */
	if (section && section->type == SHT_NOBITS)
		return NULL;
	return segment && segment->file_size ? segment : NULL;
}

const struct elf_section *sframe_find_section(const struct elf_file *elf)
{
	VECTOR_EACH(section, &elf->sections)
		if (section->size && section->type != SHT_NOBITS &&
		    (section->type == SHT_GNU_SFRAME ||
		     !strcmp(section->name, SFRAME_SECTION_NAME)))
			return section;
	return NULL;
}

struct error *sframe_parse_contents(struct located_sframe *sframe)
{
	struct bytes rest = elf_data_bytes(&sframe->contents);

	do {
		struct sframe_section section;
		size_t used;

		TRY(sframe_section_parse(
			rest, sframe->contents.address + (sframe->contents.size - rest.size),
			&section));
		TRY(VECTOR_PUSH(&sframe->sections, section));
		for (used = section.bytes.size; used < rest.size && !rest.data[used];)
			used++;
		rest = (struct bytes){ rest.data + used, rest.size - used };
	} while (sframe_has_magic(rest));
	return NULL;
}

struct error *sframe_locate(const struct elf_file *elf, struct located_sframe *sframe)
{
	const struct elf_segment *segment = sframe_find_segment(elf);
	const struct elf_section *header = sframe_find_section(elf);
	struct error *error;

	if (!segment && !header)
		return NULL;
	if (elf->type == ET_REL)
		return error_new("the functions of a relocatable object have no addresses yet; "
				 "link it first");
	if (segment)
		TRY(error_prefix(elf_read_address(elf, segment->address, segment->file_size,
						  &sframe->contents),
				 "PT_GNU_SFRAME"));
	else
		TRY(elf_read_section(elf, header, &sframe->contents));
	error = sframe_parse_contents(sframe);
	VECTOR_EACH(section, &sframe->sections) {
		if (section->arch != elf->arch) {
			error_destroy(error);
			sframe->sections.count = 0;
			return error_new(SFRAME_SECTION_NAME " is for %s, and the file is not",
					 section->arch->name);
		}
		/*
		 * Whatever the flags say, gas writes each start as a PC-relative relocation. GNU ld
		 * makes up for that as it sorts them, and other linkers do neither.
		 */
		if (!segment && !(section->flags & SFRAME_SORTED))
			section->starts_from_field = true;
	}
	return error;
}

bool sframe_function_is_code(const struct elf_file *elf, const struct sframe_function *function)
{
	const struct elf_segment *segment = elf_segment_at(elf, function->start);

	return segment && segment->flags & PF_X &&
	       function->size <= segment->file_size - (function->start - segment->address);
}
