#include "elf/file.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "base/numbers.h"

/* Far beyond any real file. They bound what opening a hostile one can cost. */
enum {
	HEADER_TABLE_MAX = 64 << 20,
	SECTION_NAMES_MAX = 64 << 20,
	NOTE_BYTES_MAX = 64 << 10,
	NOTE_AREAS_MAX = 64,
};

/* Where the program headers or the section headers are. */
struct header_table {
	uint64_t offset, count;
	uint16_t entry_size;
};

struct layout {
	struct header_table segments, sections;
	uint32_t names_index;
};

static uint64_t read_word(const struct elf_file *elf, struct reader *reader)
{
	return elf->is_64_bit ? reader_u64(reader) : reader_u32(reader);
}

static struct error *read_file_header(struct elf_file *elf, struct layout *layout)
{
	uint8_t header[sizeof(Elf64_Ehdr)] = { 0 };
	size_t size = MIN(sizeof header, elf->size);
	struct reader reader = reader_of((struct bytes){ header, size }, elf->name);
	uint16_t machine;

	TRY(elf_read(elf, 0, header, size));
	if (memcmp(header, ELFMAG, SELFMAG) != 0)
		return error_with_code(ENOEXEC, "%s: not an ELF file", elf->name);
	elf->is_64_bit = header[EI_CLASS] == ELFCLASS64;
	reader_seek(&reader, EI_NIDENT);
	elf->type = reader_u16(&reader);
	machine = reader_u16(&reader);
	reader_take(&reader, sizeof(Elf64_Word)); /* e_version */
	elf->entry = read_word(elf, &reader);
	layout->segments.offset = read_word(elf, &reader);
	layout->sections.offset = read_word(elf, &reader);
	reader_take(&reader, sizeof(Elf64_Word) + sizeof(Elf64_Half)); /* e_flags, e_ehsize */
	layout->segments.entry_size = reader_u16(&reader);
	layout->segments.count = reader_u16(&reader);
	layout->sections.entry_size = reader_u16(&reader);
	layout->sections.count = reader_u16(&reader);
	layout->names_index = reader_u16(&reader);

	if (reader.failed)
		return error_new("%s: damaged ELF file: it ends inside its header", elf->name);
	if (header[EI_DATA] == ELFDATA2MSB)
		return error_new("%s: big-endian ELF files are not supported", elf->name);
	if (header[EI_DATA] != ELFDATA2LSB || (!elf->is_64_bit && header[EI_CLASS] != ELFCLASS32))
		return error_new("%s: damaged ELF file: unknown class or byte order", elf->name);
	elf->arch = elf->is_64_bit ? arch_of_elf_machine(machine) : NULL;
	return NULL;
}

static bool table_is_sound(const struct elf_file *elf, const struct header_table *table,
			   size_t entry_size)
{
	return table->offset && table->entry_size >= entry_size &&
	       table->count <= HEADER_TABLE_MAX / table->entry_size &&
	       elf_holds(elf, table->offset, table->count * table->entry_size);
}

static struct elf_segment parse_segment(const struct elf_file *elf, struct reader entry)
{
	struct elf_segment segment = { .type = reader_u32(&entry) };

	if (elf->is_64_bit)
		segment.flags = reader_u32(&entry);
	segment.offset = read_word(elf, &entry);
	segment.address = read_word(elf, &entry);
	read_word(elf, &entry); /* p_paddr */
	segment.file_size = read_word(elf, &entry);
	segment.memory_size = read_word(elf, &entry);
	if (!elf->is_64_bit)
		segment.flags = reader_u32(&entry);
	segment.alignment = read_word(elf, &entry);
	return segment;
}

static struct error *read_segments(struct elf_file *elf, const struct header_table *table)
{
	AUTO(elf_data) data = { 0 };
	struct reader reader;

	if (!table->count)
		return NULL;
	if (!table_is_sound(elf, table, elf->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr)))
		return error_new("%s: damaged ELF file: its program headers do not fit in it",
				 elf->name);
	/* A core dump has a segment for each mapping, and is of no use here beyond its type. */
	if (table->count > ELF_SEGMENTS_MAX && elf->type != ET_CORE)
		return error_with_code(E2BIG, "%s: its segments are over the limit of %d",
				       elf->name, ELF_SEGMENTS_MAX);
	TRY(elf_read_range(elf, table->offset,
			   MIN(table->count, ELF_SEGMENTS_MAX) * table->entry_size, &data));
	reader = reader_of(elf_data_bytes(&data), elf->name);
	while (!reader_done(&reader)) {
		struct elf_segment segment =
			parse_segment(elf, reader_slice(&reader, table->entry_size));

		if (segment.type == PT_LOAD &&
		    (segment.offset + segment.file_size < segment.offset ||
		     segment.address + MAX(segment.file_size, segment.memory_size) <
			     segment.address))
			return error_new("%s: damaged ELF file: segment %zu has an impossible size",
					 elf->name, elf->segments.count);
		TRY(VECTOR_PUSH(&elf->segments, segment));
	}
	return NULL;
}

static struct elf_section parse_section(const struct elf_file *elf, const struct elf_data *headers,
					const struct header_table *table, uint64_t index,
					uint32_t *name)
{
	struct reader entry = reader_of(elf_data_bytes(headers), elf->name);
	struct elf_section section = { .name = "" };

	reader_seek(&entry, index * table->entry_size);
	*name = reader_u32(&entry);
	section.type = reader_u32(&entry);
	section.flags = read_word(elf, &entry);
	section.address = read_word(elf, &entry);
	section.offset = read_word(elf, &entry);
	section.size = read_word(elf, &entry);
	section.link = reader_u32(&entry);
	section.info = reader_u32(&entry);
	section.alignment = read_word(elf, &entry);
	section.entry_size = read_word(elf, &entry);
	return section;
}

static bool sections_are_sound(const struct elf_file *elf, const struct header_table *table)
{
	return table_is_sound(elf, table, elf->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr));
}

/* Numbers too big for the file header stand in section 0. */
static struct error *read_extended_numbers(const struct elf_file *elf, struct layout *layout)
{
	struct header_table table = { layout->sections.offset, 1, layout->sections.entry_size };
	AUTO(elf_data) header = { 0 };
	struct elf_section first;
	uint32_t name;

	if (layout->sections.count && layout->names_index != SHN_XINDEX &&
	    layout->segments.count != PN_XNUM)
		return NULL;
	if (!sections_are_sound(elf, &table))
		return NULL;
	TRY(elf_read_range(elf, table.offset, table.entry_size, &header));
	first = parse_section(elf, &header, &table, 0, &name);
	if (!layout->sections.count)
		layout->sections.count = first.size;
	if (layout->names_index == SHN_XINDEX)
		layout->names_index = first.link;
	if (layout->segments.count == PN_XNUM)
		layout->segments.count = first.info;
	return NULL;
}

/* A program runs without section headers, so damaged ones are only ignored. */
static struct error *read_sections(struct elf_file *elf, const struct layout *layout)
{
	const struct header_table *table = &layout->sections;
	AUTO(elf_data) headers = { 0 };
	struct elf_section names;
	uint32_t name;

	if (layout->names_index >= table->count || !sections_are_sound(elf, table))
		return NULL;
	TRY(elf_read_range(elf, table->offset, table->count * table->entry_size, &headers));
	names = parse_section(elf, &headers, table, layout->names_index, &name);
	if (names.type != SHT_STRTAB || names.size > SECTION_NAMES_MAX ||
	    !elf_holds(elf, names.offset, names.size))
		return NULL;
	elf->section_names = calloc(1, names.size + 1);
	if (!elf->section_names)
		return error_no_memory();
	TRY(elf_read(elf, names.offset, elf->section_names, names.size));
	for (uint64_t i = 0; i < table->count; i++) {
		struct elf_section section = parse_section(elf, &headers, table, i, &name);

		if (name < names.size)
			section.name = elf->section_names + name;
		TRY(VECTOR_PUSH(&elf->sections, section));
	}
	return NULL;
}

static void skip_padding(struct reader *reader, uint64_t alignment)
{
	reader_seek(reader, MIN(align_up(reader->offset, alignment), reader->end));
}

static struct error *search_notes(struct elf_file *elf, uint64_t offset, uint64_t size,
				  uint64_t stated_alignment)
{
	uint64_t alignment = stated_alignment == 8 ? 8 : 4;
	AUTO(elf_data) data = { 0 };
	struct reader notes;

	if (elf->build_id[0] || !elf_holds(elf, offset, size))
		return NULL;
	TRY(elf_read_range(elf, offset, MIN(size, NOTE_BYTES_MAX), &data));
	notes = reader_of(elf_data_bytes(&data), elf->name);
	while (!reader_done(&notes) && !elf->build_id[0]) {
		uint32_t owner_size = reader_u32(&notes);
		uint32_t id_size = reader_u32(&notes);
		uint32_t type = reader_u32(&notes);
		const uint8_t *owner = reader_take(&notes, owner_size), *id;

		skip_padding(&notes, alignment);
		id = reader_take(&notes, id_size);
		skip_padding(&notes, alignment);
		if (!owner || !id || type != NT_GNU_BUILD_ID || id_size > ELF_BUILD_ID_MAX ||
		    owner_size != sizeof ELF_NOTE_GNU ||
		    memcmp(owner, ELF_NOTE_GNU, owner_size) != 0)
			continue;
		for (size_t i = 0; i < id_size; i++)
			snprintf(elf->build_id + 2 * i, 3, "%02x", id[i]);
	}
	return NULL;
}

/* Sections come first: a debug file's program headers may be those of the original file. */
static struct error *read_build_id(struct elf_file *elf)
{
	unsigned searched = 0;

	VECTOR_EACH(section, &elf->sections)
		if (section->type == SHT_NOTE && searched++ < NOTE_AREAS_MAX)
			TRY(search_notes(elf, section->offset, section->size, section->alignment));
	searched = 0;
	VECTOR_EACH(segment, &elf->segments)
		if (segment->type == PT_NOTE && searched++ < NOTE_AREAS_MAX)
			TRY(search_notes(elf, segment->offset, segment->file_size,
					 segment->alignment));
	return NULL;
}

static struct error *check_regular(int fd, const char *name, struct stat *status)
{
	if (fstat(fd, status))
		return error_errno(errno, "%s", name);
	if (!S_ISREG(status->st_mode) || open_is_kernel_interface(fd))
		return error_with_code(ENOEXEC, "%s: not a regular file", name);
	return NULL;
}

struct error *elf_file_create(int fd, const char *name, struct elf_file **elf)
{
	AUTO_PTR(elf_file) file = calloc(1, sizeof *file);
	struct layout layout = { 0 };
	struct stat status;

	if (!file) {
		close(fd);
		return error_no_memory();
	}
	file->fd = fd;
	file->name = strdup(name);
	if (!file->name)
		return error_no_memory();
	TRY(check_regular(fd, name, &status));
	file->size = (uint64_t)status.st_size;
	file->author = (struct author){ status.st_uid, status.st_gid };
	TRY(read_file_header(file, &layout));
	TRY(read_extended_numbers(file, &layout));
	TRY(read_segments(file, &layout.segments));
	TRY(read_sections(file, &layout));
	file->has_damaged_sections =
		layout.sections.offset && layout.sections.count && !file->sections.count;
	if (!file->segments.count && !file->sections.count)
		return error_new("%s: damaged ELF file: it has neither segments nor sections",
				 name);
	TRY(read_build_id(file));
	*elf = TAKE(file);
	return NULL;
}

struct error *elf_file_open(const char *path, struct elf_file **elf)
{
	/* Opening a device or a FIFO has effects, so look first, then open what was looked at. */
	AUTO_FD handle = open(path, O_PATH | O_CLOEXEC);
	const int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
	char same_file[32];
	struct stat status;
	int fd;

	if (handle < 0)
		return error_errno(errno, "cannot open %s", path);
	TRY(check_regular(handle, path, &status));
	snprintf(same_file, sizeof same_file, "/proc/self/fd/%d", handle);
	fd = open(same_file, flags);
	if (fd < 0 && errno == ENOENT) /* A build chroot may have no /proc. */
		fd = open(path, flags);
	if (fd < 0)
		return error_errno(errno, "cannot open %s", path);
	return elf_file_create(fd, path, elf);
}

struct error *elf_file_of_bytes(struct bytes image, const char *name, struct elf_file **elf)
{
	AUTO_FD fd = memfd_create("unspool-elf", MFD_CLOEXEC);

	if (fd < 0)
		return error_errno(errno, "cannot copy %s", name);
	for (size_t done = 0; done < image.size;) {
		ssize_t written = write(fd, image.data + done, image.size - done);

		if (written < 0 && errno != EINTR)
			return error_errno(errno, "cannot copy %s", name);
		done += (size_t)MAX(written, 0);
	}
	return elf_file_create(take_fd(&fd), name, elf);
}

void elf_file_destroy(struct elf_file *elf)
{
	if (!elf)
		return;
	fd_cleanup(&elf->fd);
	free(elf->name);
	free(elf->segments.items);
	free(elf->sections.items);
	free(elf->section_names);
	free(elf);
}

const struct elf_section *elf_find_section(const struct elf_file *elf, const char *name)
{
	VECTOR_EACH(section, &elf->sections)
		if (!strcmp(section->name, name))
			return section;
	if (strncmp(name, ".debug_", strlen(".debug_")) != 0)
		return NULL;
	VECTOR_EACH(section, &elf->sections)
		if (!strncmp(section->name, ".z", 2) && !strcmp(section->name + 2, name + 1))
			return section;
	return NULL;
}

const struct elf_segment *elf_find_segment(const struct elf_file *elf, uint32_t type)
{
	VECTOR_EACH(segment, &elf->segments)
		if (segment->type == type)
			return segment;
	return NULL;
}

const struct elf_segment *elf_segment_at(const struct elf_file *elf, uint64_t address)
{
	VECTOR_EACH(segment, &elf->segments)
		if (segment->type == PT_LOAD && address - segment->address < segment->file_size)
			return segment;
	return NULL;
}
