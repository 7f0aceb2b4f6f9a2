#include "attach/layout.h"

#include "base/numbers.h"
#include "elf/dynamic.h"
#include "rows/sframe/format.h"

/* strip keeps only the bytes that a section covers. */
#define OLD_HEADERS_SECTION ".unspool.ehdr"

enum {
	PAGE = 4096,
	LARGEST_PAGE = 64 << 10,
	/* llvm-strip misaligns a segment that begins with .interp. */
	SEGMENT_LEAD = 16,
	INTERPRETER_BSS_MAX = 16 << 20,
};

void layout_deinit(struct layout *layout)
{
	headers_deinit(&layout->headers);
	room_deinit(&layout->room);
}

/* The .sframe that an earlier attach added, whose place is used again; or NULL. */
static const Elf64_Shdr *earlier_sframe(const struct headers *headers)
{
	const Elf64_Shdr *sframe = headers_section(headers, SFRAME_SECTION_NAME);
	const Elf64_Shdr *last = headers_section(headers, PADDING_SECTION) ?: sframe;
	const Elf64_Phdr *load = headers_last_load(headers);

	if (!sframe || !section_file_size(sframe) || !headers_segment(headers, PT_GNU_SFRAME) ||
	    load->p_flags != PF_R || load->p_filesz != load->p_memsz ||
	    sframe->sh_offset < load->p_offset || section_end(last) != segment_end(load) ||
	    (last != sframe && last->sh_offset != section_end(sframe)) ||
	    segment_end(load) != headers_end(headers, true))
		return NULL;
	return sframe;
}

static uint64_t load_alignment(const struct headers *headers)
{
	uint64_t alignment = PAGE;

	VECTOR_EACH(segment, &headers->segments)
		if (segment->p_type == PT_LOAD)
			alignment = MAX(alignment, segment->p_align);
	return alignment;
}

/*
 * Before Linux 6.7, exec gives a program interpreter a bss only after its last segment, and fails
 * unless it can clear the rest of that segment's last page. So a dynamic loader's bss goes into the
 * file, with zeros to the end of its page, which glibc allocates from; and the new segment ends
 * with a page. Gives that page's size, or 0 for a file that cannot be an interpreter.
 */
static struct error *interpreter_page(const struct elf_file *elf, const struct headers *old,
				      uint64_t *page)
{
	struct elf_dynamic dynamic = { 0 };

	*page = 0;
	if (elf->type != ET_DYN || !elf->entry || headers_segment(old, PT_INTERP))
		return NULL;
	TRY(elf_dynamic_read(elf, &dynamic));
	if (!dynamic.needs_libraries && !dynamic.is_pie)
		*page = elf->arch == &arch_x86_64 ? PAGE : MIN(load_alignment(old), LARGEST_PAGE);
	return NULL;
}

static struct error *put_bss_in_file(struct headers *headers, uint64_t *cursor)
{
	Elf64_Phdr *load = headers_last_load(headers);

	if (segment_end(load) != *cursor || load->p_memsz - load->p_filesz > INTERPRETER_BSS_MAX)
		return error_new("it may be a dynamic loader, and its bss cannot go into the file");
	load->p_filesz = load->p_memsz;
	*cursor = segment_end(load);
	VECTOR_EACH(section, &headers->sections) {
		if (section->sh_type != SHT_NOBITS || section->sh_addr < load->p_vaddr ||
		    (section->sh_flags & (SHF_ALLOC | SHF_TLS)) != SHF_ALLOC)
			continue;
		section->sh_type = SHT_PROGBITS;
		section->sh_offset = load->p_offset + section->sh_addr - load->p_vaddr;
	}
	return NULL;
}

static struct error *copy_headers(const struct headers *old, struct headers *headers)
{
	headers->file = old->file;
	VECTOR_EACH(segment, &old->segments)
		TRY(VECTOR_PUSH(&headers->segments, *segment));
	VECTOR_EACH(section, &old->sections)
		TRY(VECTOR_PUSH(&headers->sections, *section));
	VECTOR_EACH(letter, &old->names)
		TRY(VECTOR_PUSH(&headers->names, *letter));
	return NULL;
}

/* Replaces the section of this name, or adds one at the end, so that no number changes. */
static struct error *set_section(struct headers *headers, const char *name, Elf64_Shdr section)
{
	Elf64_Shdr *earlier = headers_section(headers, name);

	section.sh_name = earlier ? earlier->sh_name : (uint32_t)headers->names.count;
	if (earlier) {
		*earlier = section;
		return NULL;
	}
	for (size_t i = 0; i <= strlen(name); i++)
		TRY(VECTOR_PUSH(&headers->names, name[i]));
	return VECTOR_PUSH(&headers->sections, section);
}

static Elf64_Shdr section_in(const Elf64_Phdr *load, uint64_t offset, uint64_t size)
{
	return (Elf64_Shdr){
		.sh_type = SHT_PROGBITS,
		.sh_flags = SHF_ALLOC,
		.sh_addr = load->p_vaddr + offset - load->p_offset,
		.sh_offset = offset,
		.sh_size = size,
		.sh_addralign = 1,
	};
}

/* Where the unloaded bytes end, without the names and section headers, which are written anew. */
static uint64_t unloaded_end(const struct headers *old, uint64_t start)
{
	const Elf64_Shdr *names = &old->sections.items[old->file.e_shstrndx];
	uint64_t end = headers_end(old, false), least = start;

	VECTOR_EACH(section, &old->sections)
		if (section != names && section_file_size(section))
			least = MAX(least, section_end(section));
	VECTOR_EACH(segment, &old->segments)
		if (segment->p_filesz)
			least = MAX(least, segment_end(segment));
	if (old->file.e_shoff + old->sections.count * sizeof(Elf64_Shdr) == end)
		end = old->file.e_shoff;
	if (end - section_end(names) < sizeof(uint64_t))
		end = names->sh_offset;
	return MAX(end, least);
}

/* Keeps each unloaded section as aligned as it was. */
static struct error *place_unloaded(const struct headers *old, uint64_t cursor,
				    struct layout *layout)
{
	uint64_t start = headers_end(old, true), first = UINT64_MAX, alignment = 8;

	VECTOR_EACH(section, &old->sections) {
		if (!section_file_size(section) || section_end(section) <= start)
			continue;
		if (section->sh_offset < start)
			return error_new("section %s is only partly loaded",
					 headers_name(old, section));
		alignment = MAX(alignment, MIN(section->sh_addralign, LARGEST_PAGE));
		first = MIN(first, section->sh_offset);
	}
	VECTOR_EACH(segment, &old->segments)
		if (segment->p_filesz && segment->p_offset >= start)
			first = MIN(first, segment->p_offset);
	if (first - start < alignment) /* Padding, which would pile up. */
		start = first;
	layout->unloaded = (struct span){
		.from = start,
		.to = cursor + ((start - cursor) & (alignment - 1)),
		.size = unloaded_end(old, start) - start,
	};
	return NULL;
}

/* Moves the headers of all that the old file has in its loaded bytes, or else of all the rest. */
static void move_headers(const struct headers *old, bool loaded, struct layout *layout)
{
	uint64_t boundary = headers_end(old, true);
	const struct span *span = loaded ? &layout->loaded : &layout->unloaded;

	for (size_t i = 1; i < old->sections.count; i++) {
		const Elf64_Shdr *was = &old->sections.items[i];

		if (loaded == (was->sh_offset < boundary || (was->sh_flags & SHF_ALLOC)))
			layout->headers.sections.items[i].sh_offset += span->to - span->from;
	}
	for (size_t i = 0; i < old->segments.count; i++) {
		const Elf64_Phdr *was = &old->segments.items[i];

		if ((was->p_filesz || was->p_memsz) &&
		    loaded == (was->p_offset < boundary || !was->p_filesz))
			layout->headers.segments.items[i].p_offset += span->to - span->from;
	}
}

static void move_block_headers(const struct headers *old, struct layout *layout)
{
	for (size_t i = 0; i < old->sections.count; i++) {
		const Elf64_Shdr *was = &old->sections.items[i];
		const struct block *block =
			room_block_of(&layout->room, was->sh_offset, section_file_size(was));
		Elf64_Shdr *section = &layout->headers.sections.items[i];

		if (!block)
			continue;
		section->sh_offset = block->new_offset + was->sh_offset - block->offset;
		section->sh_addr = block->new_address + was->sh_offset - block->offset;
	}
	for (size_t i = 0; i < old->segments.count; i++) {
		const Elf64_Phdr *was = &old->segments.items[i];
		const struct block *block =
			room_block_of(&layout->room, was->p_offset, was->p_filesz);
		Elf64_Phdr *segment = &layout->headers.segments.items[i];

		if (!block || was->p_type == PT_LOAD)
			continue;
		segment->p_offset = block->new_offset + was->p_offset - block->offset;
		segment->p_vaddr = block->new_address + was->p_offset - block->offset;
		segment->p_paddr = segment->p_vaddr;
	}
}

/* The old headers stay where they were, since code can hold their address as __ehdr_start. */
static struct error *extend_front(struct headers *headers, const struct room *room)
{
	Elf64_Phdr *load = headers_segment(headers, PT_LOAD);

	headers->file.e_phoff = sizeof(Elf64_Ehdr);
	load->p_offset = 0;
	load->p_vaddr -= room->front;
	load->p_paddr = load->p_vaddr;
	load->p_filesz += room->front;
	load->p_memsz += room->front;
	return set_section(headers, OLD_HEADERS_SECTION, section_in(load, room->front, room->end));
}

/* Gives the new segment, so far with the evicted blocks alone. */
static Elf64_Phdr begin_segment(const struct headers *old, uint64_t offset, struct room *room)
{
	const Elf64_Phdr *last = headers_last_load(old);
	uint64_t alignment = load_alignment(old), cursor = offset + SEGMENT_LEAD;
	uint64_t address = align_up(last->p_vaddr + last->p_memsz, alignment) + offset % alignment;

	VECTOR_EACH(block, &room->blocks) {
		if (!block->is_evicted)
			continue;
		block->new_offset = block_position(block, cursor);
		block->new_address = address + block->new_offset - offset;
		cursor = block->new_offset + block->size;
	}
	return (Elf64_Phdr){
		PT_LOAD, PF_R, offset, address, address, cursor - offset, 0, alignment
	};
}

/* Ends `load` with the .sframe, and pads it to `page` if that is not 0. */
static struct error *end_segment(Elf64_Phdr *load, uint64_t size, uint64_t page,
				 struct layout *layout)
{
	uint64_t offset = align_up(segment_end(load), SFRAME_ALIGNMENT), end = offset + size;
	uint64_t padding = page ? page - end % page : 0;

	load->p_filesz = load->p_memsz = end + padding - load->p_offset;
	/* Not SHT_GNU_SFRAME: the tools of binutils before 2.45 refuse a file that has one. */
	layout->sframe = section_in(load, offset, size);
	layout->sframe.sh_addralign = SFRAME_ALIGNMENT;
	TRY(set_section(&layout->headers, SFRAME_SECTION_NAME, layout->sframe));
	if (!padding)
		return NULL;
	return set_section(&layout->headers, PADDING_SECTION, section_in(load, end, padding));
}

static struct error *list_load(struct headers *headers, const Elf64_Phdr *load)
{
	size_t index = (size_t)(headers_last_load(headers) - headers->segments.items) + 1;
	Elf64_Phdr *place;

	TRY(VECTOR_RESERVE(&headers->segments, 1));
	place = &headers->segments.items[index];
	memmove(place + 1, place, (headers->segments.count++ - index) * sizeof *place);
	*place = *load;
	return NULL;
}

static struct error *list_sframe(struct headers *headers, const Elf64_Shdr *sframe)
{
	Elf64_Phdr *earlier = headers_segment(headers, PT_GNU_SFRAME);
	const Elf64_Phdr segment = {
		PT_GNU_SFRAME,	   PF_R,
		sframe->sh_offset, sframe->sh_addr,
		sframe->sh_addr,   sframe->sh_size,
		sframe->sh_size,   SFRAME_ALIGNMENT,
	};

	if (!earlier)
		return VECTOR_PUSH(&headers->segments, segment);
	*earlier = segment;
	return NULL;
}

static void place_tables(struct layout *layout)
{
	struct headers *headers = &layout->headers;
	Elf64_Shdr *names = &headers->sections.items[headers->file.e_shstrndx];
	Elf64_Phdr *table = headers_segment(headers, PT_PHDR);
	const Elf64_Phdr *load = headers_load_of(headers, headers->file.e_phoff, 1);

	names->sh_offset = layout->unloaded.to + layout->unloaded.size;
	names->sh_size = headers->names.count;
	headers->file.e_shoff = align_up(section_end(names), sizeof(uint64_t));
	headers->file.e_shnum = (uint16_t)headers->sections.count;
	headers->file.e_phnum = (uint16_t)headers->segments.count;
	layout->appended.to = headers->file.e_shoff + headers->sections.count * sizeof(Elf64_Shdr);
	if (!table)
		return;
	table->p_offset = headers->file.e_phoff;
	table->p_vaddr = table->p_paddr = load->p_vaddr + table->p_offset - load->p_offset;
	table->p_filesz = table->p_memsz = headers->segments.count * sizeof *table;
}

/* Makes room for the new headers, and gives the new segment. */
static struct error *add_segment(const struct elf_file *elf, const struct headers *old,
				 uint64_t page, struct layout *layout, Elf64_Phdr *load)
{
	uint64_t cursor;

	TRY(room_find(elf, old, headers_segment(old, PT_GNU_SFRAME) ? 1 : 2, &layout->room));
	layout->loaded = (struct span){ 0, layout->room.front, headers_end(old, true) };
	cursor = layout->loaded.to + layout->loaded.size;
	move_headers(old, true, layout);
	if (layout->room.front)
		TRY(extend_front(&layout->headers, &layout->room));
	if (page)
		TRY(put_bss_in_file(&layout->headers, &cursor));
	*load = begin_segment(old, align_up(cursor, page ?: SEGMENT_LEAD), &layout->room);
	return NULL;
}

struct error *layout_make(const struct elf_file *elf, const struct headers *old,
			  uint64_t sframe_size, struct layout *layout)
{
	const Elf64_Shdr *earlier = earlier_sframe(old);
	struct headers *headers = &layout->headers;
	Elf64_Phdr load = *headers_last_load(old);
	uint64_t page;

	TRY(interpreter_page(elf, old, &page));
	TRY(copy_headers(old, headers));
	if (earlier) {
		layout->loaded.size = earlier->sh_offset;
		load.p_filesz = earlier->sh_offset - load.p_offset;
	} else {
		TRY(add_segment(elf, old, page, layout, &load));
	}
	TRY(end_segment(&load, sframe_size, page, layout));
	TRY(place_unloaded(old, segment_end(&load), layout));
	move_headers(old, false, layout);
	move_block_headers(old, layout);
	/* Again, for a file whose .sframe was not loaded, and has moved with the unloaded ones. */
	TRY(set_section(headers, SFRAME_SECTION_NAME, layout->sframe));
	if (earlier)
		*headers_last_load(headers) = load;
	else
		TRY(list_load(headers, &load));
	TRY(list_sframe(headers, &layout->sframe));
	layout->appended.from = headers_end(old, false);
	layout->appended.size = elf->size - layout->appended.from;
	place_tables(layout);
	return NULL;
}
