#include "attach/room.h"

#include "attach/movable.h"
#include "base/numbers.h"

enum {
	PAGE = 4096,
	LOWEST_ADDRESS = 64 << 10, /* The usual vm.mmap_min_addr. */
};

void room_deinit(struct room *room)
{
	VECTOR_DEINIT(&room->blocks);
}

const struct block *room_block_of(const struct room *room, uint64_t offset, uint64_t size)
{
	VECTOR_EACH(block, &room->blocks)
		if (size && offset >= block->offset && offset + size <= block->offset + block->size)
			return block;
	return NULL;
}

static int by_offset(const void *left, const void *right)
{
	const struct block *one = left, *other = right;

	return one->offset != other->offset ? COMPARE(one->offset, other->offset)
					    : COMPARE(one->size, other->size);
}

static void join_overlapping(struct room *room)
{
	size_t kept = 0;

	VECTOR_SORT(&room->blocks, by_offset);
	VECTOR_EACH(block, &room->blocks) {
		struct block *last = kept ? &room->blocks.items[kept - 1] : NULL;

		if (!last || block->offset >= last->offset + last->size) {
			room->blocks.items[kept++] = *block;
			continue;
		}
		last->size = MAX(last->size, block->offset + block->size - last->offset);
		last->alignment = MAX(last->alignment, block->alignment);
		last->is_note |= block->is_note;
		if (block->name && (!last->name || (last->is_movable && !block->is_movable)))
			last->name = block->name;
		last->is_movable &= block->is_movable;
	}
	room->blocks.count = kept;
}

static struct block block_of_segment(const Elf64_Phdr *segment)
{
	bool is_note = segment->p_type == PT_NOTE || segment->p_type == PT_GNU_PROPERTY;

	return (struct block){
		.offset = segment->p_offset,
		.address = segment->p_vaddr,
		.size = segment->p_filesz,
		.alignment = segment->p_align == 8 ? 8 : 1,
		.is_note = is_note,
		.is_movable = is_note || segment->p_type == PT_INTERP,
	};
}

/* All that ends after the table, whether it can move or not. */
static struct error *list_blocks(const struct elf_file *elf, const struct headers *headers,
				 struct room *room)
{
	AUTO_FREE bool *pinned = calloc(headers->sections.count, sizeof *pinned);
	uint64_t start = headers_table_end(headers);

	if (!pinned)
		return error_no_memory();
	TRY(movable_find_pins(elf, headers, pinned));
	for (size_t i = 0; i < headers->sections.count; i++) {
		const Elf64_Shdr *section = &headers->sections.items[i];
		const struct block block = {
			.offset = section->sh_offset,
			.address = section->sh_addr,
			.size = section->sh_size,
			.alignment = MAX(section->sh_addralign, 1),
			.is_note = section->sh_type == SHT_NOTE,
			.is_movable = !pinned[i] && movable_kind(headers, section) &&
				      section->sh_offset >= start && section->sh_addralign <= PAGE,
			.name = headers_name(headers, section),
		};

		if (section_file_size(section) && section_end(section) > start)
			TRY(VECTOR_PUSH(&room->blocks, block));
	}
	VECTOR_EACH(segment, &headers->segments)
		if (segment->p_type != PT_LOAD && segment->p_filesz && segment->p_offset >= start)
			TRY(VECTOR_PUSH(&room->blocks, block_of_segment(segment)));
	join_overlapping(room);
	return NULL;
}

/*
 * Clears the way for a table that ends at `cursor`, with the fewest blocks. If it cannot, it
 * returns false and names the obstacle.
 */
static bool grow_in_place(const Elf64_Phdr *load, uint64_t cursor, bool keep_notes,
			  struct room *room, const char **obstacle)
{
	size_t count = 0;

	*obstacle = "the end of their segment";
	for (; count < room->blocks.count && room->blocks.items[count].offset < cursor; count++) {
		struct block *block = &room->blocks.items[count];

		if (block->offset + block->size > segment_end(load))
			return false;
		if (!block->is_movable) {
			*obstacle = block->name ?: "a segment";
			return false;
		}
		block->is_evicted = !block->is_note || !keep_notes;
		if (block->is_evicted)
			continue;
		block->new_offset = block_position(block, cursor);
		block->new_address = block->address + block->new_offset - block->offset;
		cursor = block->new_offset + block->size;
	}
	if (cursor > segment_end(load))
		return false;
	room->blocks.count = count;
	room->end = cursor;
	return true;
}

/* A program at a fixed address has free addresses below it, and there its notes go too. */
static bool grow_in_front(const struct headers *headers, const Elf64_Phdr *load, uint64_t size,
			  struct room *room)
{
	uint64_t front = MAX(load->p_align, PAGE), cursor = sizeof(Elf64_Ehdr) + size;
	size_t count = 0;

	if (headers->file.e_type != ET_EXEC || load != headers_segment(headers, PT_LOAD) ||
	    load->p_offset || load->p_vaddr < LOWEST_ADDRESS + front)
		return false;
	room->front = front;
	room->end = headers_table_end(headers);
	for (; count < room->blocks.count; count++) {
		struct block *block = &room->blocks.items[count];
		uint64_t position = block_position(block, cursor);

		if (!block->is_movable || position + block->size > PAGE ||
		    block->offset + block->size > segment_end(load))
			break;
		block->is_evicted = false;
		block->new_offset = position;
		block->new_address = load->p_vaddr - front + position;
		cursor = position + block->size;
		room->end = block->offset + block->size;
	}
	room->blocks.count = count;
	return true;
}

struct error *room_find(const struct elf_file *elf, const struct headers *headers,
			size_t extra_headers, struct room *room)
{
	uint64_t size = (headers->segments.count + extra_headers) * sizeof(Elf64_Phdr);
	uint64_t end = headers->file.e_phoff + size;
	const Elf64_Phdr *load = headers_load_of(headers, headers->file.e_phoff, 1);
	const char *obstacle;

	if (sizeof(Elf64_Ehdr) + size > PAGE)
		return error_new("it would have more program headers than Linux loads");
	TRY(list_blocks(elf, headers, room));
	/* Core dumps, and the kernel's reader of build IDs, see only notes in the first page. */
	if (grow_in_place(load, end, true, room, &obstacle) ||
	    grow_in_front(headers, load, size, room) ||
	    grow_in_place(load, end, false, room, &obstacle))
		return NULL;
	return error_new("there is no room for more program headers: %s is in the way, and "
			 "cannot be proved safe to move",
			 obstacle);
}
