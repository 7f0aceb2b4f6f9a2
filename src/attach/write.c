#include "attach/write.h"

#include <errno.h>
#include <stddef.h>

#include "attach/movable.h"
#include "base/numbers.h"

struct writer {
	const struct elf_file *elf;
	const struct headers *old, *new;
	int fd;
};

static struct error *put(const struct writer *writer, uint64_t offset, const void *data,
			 size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t written = pwrite(writer->fd, (const uint8_t *)data + done, size - done,
					 (off_t)(offset + done));

		if (written < 0 && errno != EINTR)
			return error_errno(errno, "cannot write the new file");
		done += (size_t)MAX(written, 0);
	}
	return NULL;
}

/* The kernel copies what it can, sharing blocks where the file system allows. */
static struct error *copy(const struct writer *writer, struct span span)
{
	uint8_t buffer[64 << 10];
	bool in_kernel = true;

	while (span.size) {
		off64_t from = (off64_t)span.from, to = (off64_t)span.to;
		ssize_t done = in_kernel ? copy_file_range(writer->elf->fd, &from, writer->fd, &to,
							   span.size, 0)
					 : 0;

		if (done <= 0) {
			in_kernel = false;
			done = (ssize_t)MIN(span.size, sizeof buffer);
			TRY(elf_read(writer->elf, span.from, buffer, (size_t)done));
			TRY(put(writer, span.to, buffer, (size_t)done));
		}
		span.from += (uint64_t)done;
		span.to += (uint64_t)done;
		span.size -= (uint64_t)done;
	}
	return NULL;
}

static bool has_moved(const struct writer *writer, size_t section)
{
	return section < writer->old->sections.count &&
	       writer->old->sections.items[section].sh_addr !=
		       writer->new->sections.items[section].sh_addr;
}

static struct error *update_tags(const struct writer *writer, size_t moved)
{
	const Elf64_Phdr *was = headers_segment(writer->old, PT_DYNAMIC);
	const Elf64_Phdr *now = headers_segment(writer->new, PT_DYNAMIC);
	const Elf64_Shdr *section = &writer->old->sections.items[moved];
	AUTO(elf_data) data = { 0 };
	Elf64_Dyn *tags;

	if (!was || movable_tag(section) == DT_NULL)
		return NULL;
	TRY(elf_read_range(writer->elf, was->p_offset, was->p_filesz, &data));
	tags = (Elf64_Dyn *)data.data;
	for (size_t i = 0; i < data.size / sizeof *tags && tags[i].d_tag != DT_NULL; i++) {
		if (tags[i].d_tag != movable_tag(section) || tags[i].d_un.d_ptr != section->sh_addr)
			continue;
		tags[i].d_un.d_ptr = writer->new->sections.items[moved].sh_addr;
		TRY(put(writer, now->p_offset + i * sizeof *tags, &tags[i], sizeof *tags));
	}
	return NULL;
}

static struct error *update_symbols(const struct writer *writer, size_t table)
{
	const Elf64_Shdr *was = &writer->old->sections.items[table];
	uint64_t offset = writer->new->sections.items[table].sh_offset;
	AUTO(elf_data) data = { 0 };
	Elf64_Sym *symbols;

	TRY(elf_read_range(writer->elf, was->sh_offset, was->sh_size, &data));
	symbols = (Elf64_Sym *)data.data;
	for (size_t i = 0; i < data.size / sizeof *symbols; i++) {
		size_t index = symbols[i].st_shndx;
		uint64_t within;

		if (!has_moved(writer, index))
			continue;
		within = symbols[i].st_value - writer->old->sections.items[index].sh_addr;
		if (within > writer->old->sections.items[index].sh_size)
			continue;
		symbols[i].st_value = writer->new->sections.items[index].sh_addr + within;
		TRY(put(writer, offset + i * sizeof *symbols, &symbols[i], sizeof *symbols));
	}
	return NULL;
}

static struct error *put_headers(const struct writer *writer)
{
	const struct headers *new = writer->new;

	TRY(put(writer, 0, &new->file, sizeof new->file));
	TRY(put(writer, new->file.e_phoff, new->segments.items,
		new->segments.count * sizeof(Elf64_Phdr)));
	TRY(put(writer, new->sections.items[new->file.e_shstrndx].sh_offset, new->names.items,
		new->names.count));
	return put(writer, new->file.e_shoff, new->sections.items,
		   new->sections.count * sizeof(Elf64_Shdr));
}

struct error *write_layout(const struct elf_file *elf, const struct headers *old,
			   const struct layout *layout, const uint8_t *sframe, int fd)
{
	const struct writer writer = { elf, old, &layout->headers, fd };

	TRY(copy(&writer, layout->loaded));
	VECTOR_EACH(block, &layout->room.blocks)
		TRY(copy(&writer, (struct span){ block->offset, block->new_offset, block->size }));
	TRY(put(&writer, layout->sframe.sh_offset, sframe, layout->sframe.sh_size));
	TRY(copy(&writer, layout->unloaded));
	TRY(put_headers(&writer));
	TRY(copy(&writer, layout->appended));
	for (size_t i = 0; i < old->sections.count; i++) {
		if (has_moved(&writer, i))
			TRY(update_tags(&writer, i));
		if (old->sections.items[i].sh_type == SHT_SYMTAB)
			TRY(update_symbols(&writer, i));
	}
	return NULL;
}
