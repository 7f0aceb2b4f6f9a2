/* The headers of a 64-bit ELF file, as they stand in it, so that they can be edited and written. */
#pragma once

#include <elf.h>

#include "elf/file.h"

struct headers {
	Elf64_Ehdr file;
	VECTOR(Elf64_Phdr) segments;
	VECTOR(Elf64_Shdr) sections;
	VECTOR(char) names; /* Ends in a NUL, and holds every section's name. */
};

void headers_deinit(struct headers *headers);

/* Fails unless the headers agree with each other: nothing can be proved of a file otherwise. */
MUST_CHECK struct error *headers_read(const struct elf_file *elf, struct headers *headers);

/* These return the first match, or NULL. */
Elf64_Phdr *headers_segment(const struct headers *headers, uint32_t type);
Elf64_Shdr *headers_section(const struct headers *headers, const char *name);
/* The PT_LOAD that maps all of these bytes of the file. */
Elf64_Phdr *headers_load_of(const struct headers *headers, uint64_t offset, uint64_t size);

Elf64_Phdr *headers_last_load(const struct headers *headers);

/* Where the last thing that the headers describe ends. With `loaded`, only PT_LOAD counts. */
uint64_t headers_end(const struct headers *headers, bool loaded);

static inline const char *headers_name(const struct headers *headers, const Elf64_Shdr *section)
{
	return headers->names.items + section->sh_name;
}

static inline uint64_t headers_table_end(const struct headers *headers)
{
	return headers->file.e_phoff + headers->segments.count * sizeof(Elf64_Phdr);
}

static inline uint64_t section_file_size(const Elf64_Shdr *section)
{
	return section->sh_type == SHT_NOBITS || section->sh_type == SHT_NULL ? 0
									      : section->sh_size;
}

static inline uint64_t section_end(const Elf64_Shdr *section)
{
	return section->sh_offset + section_file_size(section);
}

static inline uint64_t segment_end(const Elf64_Phdr *segment)
{
	return segment->p_offset + segment->p_filesz;
}
