#include "symbols/dwarf/copy.h"

#include <stdio.h>

#include "base/numbers.h"

/* Locations, macros and indexes, often half of a debug file, stay unread. */
static const char *const wanted[] = {
	".debug_info", ".debug_abbrev",	     ".debug_line",   ".debug_str",	 ".debug_line_str",
	".debug_addr", ".debug_str_offsets", ".debug_ranges", ".debug_rnglists",
};

enum {
	NAME_SIZE = 32,
	FIRST_WANTED = 2, /* After the null section and the names. */
	MOST_SECTIONS = FIRST_WANTED + ARRAY_COUNT(wanted),
	/* Zeros after each section end a string or a number that its last bytes leave open. */
	PADDING = 16,
};

/* The start of the image. */
struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[MOST_SECTIONS];
	char names[MOST_SECTIONS][NAME_SIZE];
};

void dwarf_copy_deinit(struct dwarf_copy *copy)
{
	dwarf_end(copy->dwarf);
	elf_end(copy->elf);
	free(copy->image);
	*copy = (struct dwarf_copy){ 0 };
}

static struct error *append(struct dwarf_copy *copy, const struct elf_file *file,
			    const struct elf_section *section, Elf64_Shdr *header)
{
	bool is_plain = !(section->flags & SHF_COMPRESSED) && section->name[1] != 'z' &&
			section->size <= ELF_DATA_MAX &&
			elf_holds(file, section->offset, section->size);
	AUTO(elf_data) inflated = { 0 };
	size_t size, end;
	uint8_t *image;

	if (!is_plain)
		TRY(elf_read_section(file, section, &inflated));
	size = is_plain ? section->size : inflated.size;
	end = align_up(copy->size + size + PADDING, 8);
	/* The first section is most of the image, so its buffer is taken over. */
	if (!copy->image)
		copy->image = TAKE(inflated.data);
	image = realloc(copy->image, end);
	if (!image)
		return error_no_memory();
	copy->image = image;
	if (is_plain)
		TRY(elf_read(file, section->offset, image + copy->size, size));
	else
		memmove(image + copy->size, inflated.data ?: image, size);
	memset(image + copy->size + size, 0, end - copy->size - size);
	header->sh_type = SHT_PROGBITS;
	header->sh_offset = copy->size;
	header->sh_size = size;
	copy->size = end;
	return NULL;
}

static struct error *make_image(struct dwarf_copy *copy, const struct elf_file *file, bool is_split)
{
	struct headers headers = {
		.file = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
				       EV_CURRENT },
			  .e_type = ET_DYN,
			  .e_version = EV_CURRENT,
			  .e_shoff = offsetof(struct headers, sections),
			  .e_ehsize = sizeof(Elf64_Ehdr),
			  .e_shentsize = sizeof(Elf64_Shdr),
			  .e_shnum = FIRST_WANTED,
			  .e_shstrndx = 1 },
		.sections[1] = { .sh_type = SHT_STRTAB,
				 .sh_offset = offsetof(struct headers, names),
				 .sh_size = sizeof headers.names },
	};

	copy->size = sizeof headers;
	for (size_t i = 0; i < ARRAY_COUNT(wanted); i++) {
		uint32_t next = headers.file.e_shnum;
		const struct elf_section *section;

		(void)snprintf(headers.names[next], NAME_SIZE, "%s%s", wanted[i],
			       is_split ? ".dwo" : "");
		section = elf_find_section(file, headers.names[next]);
		if (!section || section->type == SHT_NOBITS)
			continue;
		TRY(append(copy, file, section, &headers.sections[next]));
		headers.sections[next].sh_name = next * NAME_SIZE;
		headers.file.e_shnum++;
	}
	if (!copy->image)
		return error_new("%s: has no DWARF", file->name);
	memcpy(copy->image, &headers, sizeof headers);
	return NULL;
}

struct error *dwarf_copy_open(struct dwarf_copy *copy, const struct elf_file *file, bool is_split)
{
	struct error *error = make_image(copy, file, is_split);

	if (!error) {
		elf_version(EV_CURRENT);
		copy->elf = elf_memory((char *)copy->image, copy->size);
		copy->dwarf = copy->elf ? dwarf_begin_elf(copy->elf, DWARF_C_READ, NULL) : NULL;
		if (!copy->dwarf)
			error = error_new("%s: %s", file->name, dwarf_errmsg(-1));
	}
	if (error)
		dwarf_copy_deinit(copy);
	return error;
}

uint64_t dwarf_copy_size(const struct elf_file *file)
{
	uint64_t size = 0;

	for (size_t i = 0; i < ARRAY_COUNT(wanted); i++) {
		const struct elf_section *section = elf_find_section(file, wanted[i]);

		if (section)
			size += MIN(elf_inflated_size(file, section), ELF_DATA_MAX);
	}
	return size;
}

struct bytes dwarf_copy_section(const struct dwarf_copy *copy, const char *name)
{
	const struct headers *headers = (const struct headers *)copy->image;

	for (size_t i = FIRST_WANTED; i < headers->file.e_shnum; i++)
		if (!strcmp(headers->names[i], name))
			return (struct bytes){ copy->image + headers->sections[i].sh_offset,
					       headers->sections[i].sh_size };
	return (struct bytes){ 0 };
}
