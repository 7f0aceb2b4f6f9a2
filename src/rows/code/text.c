#include "rows/code/text.h"

#include <elf.h>
#include <errno.h>

#include "base/numbers.h"

enum {
	BLOCK_SIZE = 16 << 10,
	CACHE_SIZE = 1 << 14,
	LONGEST_PADDING = 256
};

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct stretch *)left)->start,
		       ((const struct stretch *)right)->start);
}

static struct error *add(struct text *text, uint64_t address, uint64_t size, uint64_t offset)
{
	if (!size || !elf_holds(text->elf, offset, size) || address > INT64_MAX - size)
		return NULL;
	return VECTOR_PUSH(&text->stretches,
			   (struct stretch){ address, address + size, .file_offset = offset });
}

static struct error *find_stretches(struct text *text)
{
	size_t kept = 0;

	VECTOR_EACH(section, &text->elf->sections)
		if (section->type == SHT_PROGBITS && section->flags & SHF_EXECINSTR &&
		    section->flags & SHF_ALLOC)
			TRY(add(text, section->address, section->size, section->offset));
	if (!text->stretches.count)
		VECTOR_EACH(segment, &text->elf->segments)
			if (segment->type == PT_LOAD && segment->flags & PF_X)
				TRY(add(text, segment->address, segment->file_size,
					segment->offset));
	VECTOR_SORT(&text->stretches, by_start);
	VECTOR_EACH(stretch, &text->stretches)
		if (!kept || stretch->start >= text->stretches.items[kept - 1].end)
			text->stretches.items[kept++] = *stretch;
	text->stretches.count = kept;
	return NULL;
}

struct error *text_init(struct text *text, const struct elf_file *elf)
{
	text->elf = elf;
	TRY(find_stretches(text));
	VECTOR_EACH(stretch, &text->stretches) {
		size_t size = stretch->end - stretch->start;

		text->size += size;
		if (text->size > TEXT_MAX_BYTES)
			return error_with_code(E2BIG, "over 1 GiB of code is too much to analyse");
		/* Pages of these that are never touched take no memory. */
		stretch->bytes = calloc(size, 1);
		stretch->marks = calloc(size, 1);
		stretch->loaded = calloc(size / BLOCK_SIZE + 1, sizeof(bool));
		if (!stretch->bytes || !stretch->marks || !stretch->loaded)
			return error_no_memory();
	}
	text->cache = calloc(CACHE_SIZE, sizeof *text->cache);
	return text->cache ? NULL : error_no_memory();
}

void text_deinit(struct text *text)
{
	VECTOR_EACH(stretch, &text->stretches) {
		free(stretch->bytes);
		free(stretch->marks);
		free(stretch->loaded);
	}
	VECTOR_DEINIT(&text->stretches);
	free(TAKE(text->cache));
}

static struct stretch *stretch_at(const struct text *text, uint64_t address)
{
	size_t after = VECTOR_UPPER_BOUND(&text->stretches, start, address);

	if (!after || address >= text->stretches.items[after - 1].end)
		return NULL;
	return &text->stretches.items[after - 1];
}

static bool load(const struct text *text, struct stretch *stretch, size_t block)
{
	size_t offset = block * BLOCK_SIZE;
	struct error *error;

	if (stretch->loaded[block])
		return true;
	error = elf_read(text->elf, stretch->file_offset + offset, stretch->bytes + offset,
			 MIN(BLOCK_SIZE, stretch->end - stretch->start - offset));
	stretch->loaded[block] = !error;
	error_destroy(error);
	return stretch->loaded[block];
}

struct bytes text_bytes(struct text *text, uint64_t address, size_t size)
{
	struct stretch *stretch = stretch_at(text, address);
	size_t offset;

	if (!stretch || !size)
		return (struct bytes){ 0 };
	offset = address - stretch->start;
	size = MIN(size, stretch->end - address);
	for (size_t block = offset / BLOCK_SIZE; block <= (offset + size - 1) / BLOCK_SIZE; block++)
		if (!load(text, stretch, block))
			return (struct bytes){ 0 };
	return (struct bytes){ stretch->bytes + offset, size };
}

bool text_fetch(struct text *text, uint64_t address, struct instruction *instruction)
{
	struct instruction *cached = &text->cache[address % CACHE_SIZE];

	if ((cached->address != address || !cached->length) &&
	    !instruction_decode(text->elf->arch, text_bytes(text, address, LONGEST_INSTRUCTION),
				address, cached))
		return false;
	*instruction = *cached;
	return true;
}

unsigned text_marks(const struct text *text, uint64_t address)
{
	const struct stretch *stretch = stretch_at(text, address);

	return stretch ? stretch->marks[address - stretch->start] : 0;
}

void text_mark(struct text *text, uint64_t start, uint64_t size, unsigned marks)
{
	struct stretch *stretch = stretch_at(text, start);

	for (uint64_t at = start; stretch && at < MIN(start + size, stretch->end); at++)
		stretch->marks[at - stretch->start] |= (uint8_t)marks;
}

uint64_t text_skip_padding(struct text *text, uint64_t address, unsigned marks)
{
	struct instruction instruction;

	for (uint64_t start = address;
	     address - start < LONGEST_PADDING &&
	     (text_marks(text, address) & (MARK_OPEN | marks)) == MARK_OPEN &&
	     text_fetch(text, address, &instruction) && instruction.is_padding;)
		address = instruction_end(&instruction);
	return address;
}
