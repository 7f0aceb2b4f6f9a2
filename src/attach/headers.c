#include "attach/headers.h"

#include "base/numbers.h"

/* Beyond any program's. They keep sums of addresses from wrapping. */
#define ADDRESS_LIMIT (UINT64_C(1) << 47)
#define ALIGNMENT_LIMIT (UINT64_C(1) << 30)

enum {
	FILE_MAX_GIB = 8 /* All of a file is copied and compared, its holes too. */
};

void headers_deinit(struct headers *headers)
{
	VECTOR_DEINIT(&headers->segments);
	VECTOR_DEINIT(&headers->sections);
	VECTOR_DEINIT(&headers->names);
}

static bool is_alignment(uint64_t value)
{
	return value <= ALIGNMENT_LIMIT && !(value & (value - 1));
}

static struct error *check_load(const Elf64_Phdr *load, uint64_t *top)
{
	if (load->p_vaddr >= ADDRESS_LIMIT || load->p_memsz >= ADDRESS_LIMIT ||
	    (load->p_paddr && load->p_paddr != load->p_vaddr))
		return error_new("it is laid out as a kernel or firmware is, not as a program");
	if (load->p_vaddr < *top || load->p_filesz > load->p_memsz)
		return error_new("its loaded segments overlap, or are out of order");
	if (!is_alignment(load->p_align) ||
	    (load->p_vaddr - load->p_offset) % MAX(load->p_align, 1))
		return error_new("a loaded segment is misaligned");
	*top = load->p_vaddr + load->p_memsz;
	return NULL;
}

static struct error *check_segments(const struct elf_file *elf, const struct headers *headers)
{
	uint64_t top = 0;

	VECTOR_EACH(segment, &headers->segments) {
		if (!elf_holds(elf, segment->p_offset, segment->p_filesz))
			return error_new("it is cut short: a segment ends outside it");
		if (segment->p_type == PT_LOAD)
			TRY(check_load(segment, &top));
	}
	if (headers->file.e_phoff < sizeof(Elf64_Ehdr) ||
	    !headers_load_of(headers, headers->file.e_phoff,
			     headers->segments.count * sizeof(Elf64_Phdr)))
		return error_new("its program headers are in no loaded segment");
	return NULL;
}

static struct error *check_section(const struct elf_file *elf, const struct headers *headers,
				   const Elf64_Shdr *section)
{
	const Elf64_Phdr *load;

	if (section->sh_name >= headers->names.count || !is_alignment(section->sh_addralign))
		return error_new("a section header is damaged");
	if (!section_file_size(section))
		return NULL;
	if (!elf_holds(elf, section->sh_offset, section->sh_size))
		return error_new("it is cut short: section %s ends outside it",
				 headers_name(headers, section));
	if (!(section->sh_flags & SHF_ALLOC))
		return NULL;
	load = headers_load_of(headers, section->sh_offset, section->sh_size);
	if (!load || load->p_vaddr - load->p_offset != section->sh_addr - section->sh_offset)
		return error_new("section %s is not loaded where its header says",
				 headers_name(headers, section));
	return NULL;
}

static struct error *read_tables(const struct elf_file *elf, struct headers *headers)
{
	const Elf64_Ehdr *file = &headers->file;

	TRY(VECTOR_RESERVE(&headers->segments, file->e_phnum));
	TRY(elf_read(elf, file->e_phoff, headers->segments.items,
		     file->e_phnum * sizeof(Elf64_Phdr)));
	headers->segments.count = file->e_phnum;
	TRY(VECTOR_RESERVE(&headers->sections, file->e_shnum));
	TRY(elf_read(elf, file->e_shoff, headers->sections.items,
		     file->e_shnum * sizeof(Elf64_Shdr)));
	headers->sections.count = file->e_shnum;
	return NULL;
}

static struct error *read_names(const struct elf_file *elf, struct headers *headers)
{
	const Elf64_Shdr *names = &headers->sections.items[headers->file.e_shstrndx];

	if (!names->sh_size || (names->sh_flags & SHF_ALLOC) ||
	    !elf_holds(elf, names->sh_offset, names->sh_size))
		return error_new("its section names are damaged");
	TRY(VECTOR_RESERVE(&headers->names, names->sh_size));
	TRY(elf_read(elf, names->sh_offset, headers->names.items, names->sh_size));
	headers->names.count = names->sh_size;
	if (headers->names.items[names->sh_size - 1])
		return error_new("its section names are damaged");
	return NULL;
}

struct error *headers_read(const struct elf_file *elf, struct headers *headers)
{
	const Elf64_Ehdr *file = &headers->file;
	uint64_t section_bytes = 0;

	if (elf->size > (uint64_t)FILE_MAX_GIB << 30)
		return error_new("it is over the limit of %d GiB", FILE_MAX_GIB);
	if (elf->has_damaged_sections)
		return error_new("its section headers are damaged, or cut off");
	if (!elf->sections.count)
		return error_new("it has no section headers, which tell what is safe to move");
	TRY(elf_read(elf, 0, &headers->file, sizeof headers->file));
	if (file->e_phentsize != sizeof(Elf64_Phdr) || file->e_shentsize != sizeof(Elf64_Shdr))
		return error_new("its headers have unusual sizes");
	if (file->e_phnum == PN_XNUM || file->e_shstrndx >= file->e_shnum ||
	    file->e_shnum > SHN_LORESERVE - 8)
		return error_new("it has too many sections or segments");
	TRY(read_tables(elf, headers));
	TRY(read_names(elf, headers));
	TRY(check_segments(elf, headers));
	VECTOR_EACH(section, &headers->sections) {
		TRY(check_section(elf, headers, section));
		section_bytes += section_file_size(section);
	}
	/* The work for each section would be done on the same bytes again and again. */
	return section_bytes > 2 * elf->size ? error_new("its sections overlap") : NULL;
}

Elf64_Phdr *headers_segment(const struct headers *headers, uint32_t type)
{
	VECTOR_EACH(segment, &headers->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

Elf64_Shdr *headers_section(const struct headers *headers, const char *name)
{
	VECTOR_EACH(section, &headers->sections)
		if (!strcmp(headers_name(headers, section), name))
			return section;
	return NULL;
}

Elf64_Phdr *headers_load_of(const struct headers *headers, uint64_t offset, uint64_t size)
{
	VECTOR_EACH(segment, &headers->segments)
		if (segment->p_type == PT_LOAD && offset >= segment->p_offset &&
		    offset + size <= segment_end(segment))
			return segment;
	return NULL;
}

Elf64_Phdr *headers_last_load(const struct headers *headers)
{
	Elf64_Phdr *last = NULL;

	VECTOR_EACH(segment, &headers->segments)
		if (segment->p_type == PT_LOAD)
			last = segment;
	return last;
}

uint64_t headers_end(const struct headers *headers, bool loaded)
{
	uint64_t end = 0;

	VECTOR_EACH(segment, &headers->segments)
		if (segment->p_filesz && (!loaded || segment->p_type == PT_LOAD))
			end = MAX(end, segment_end(segment));
	if (loaded)
		return end;
	VECTOR_EACH(section, &headers->sections)
		if (section_file_size(section))
			end = MAX(end, section_end(section));
	return MAX(end, headers->file.e_shoff + headers->sections.count * sizeof(Elf64_Shdr));
}
