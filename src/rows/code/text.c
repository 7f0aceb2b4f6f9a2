#include "rows/code/text.h"

#include <elf.h>
#include <errno.h>

#include "base/numbers.h"

enum {
	BLOCK_SIZE = 16 << 10,
	RECENT_SIZE = 1 << 11,
	SEEN_BITS = 14,
	HINT_BITS = 16,
	LONGEST_PADDING = 256
};

/* Decoding x86-64 is slow, and most instructions have the very bytes of an earlier one. */
struct text_cache {
	struct seen {
		uint64_t bytes[2];
		struct instruction instruction;
	} seen[1 << SEEN_BITS];
	uint8_t likely_lengths[1 << HINT_BITS]; /* By the first three bytes. */
	struct instruction recent[RECENT_SIZE]; /* By address. */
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

struct error *text_init_extent(struct text *text, const struct elf_file *elf)
{
	text->elf = elf;
	TRY(find_stretches(text));
	VECTOR_EACH(stretch, &text->stretches) {
		text->size += stretch->end - stretch->start;
		if (text->size > TEXT_MAX_BYTES)
			return error_with_code(E2BIG, "over 1 GiB of code is too much to analyse");
	}
	return NULL;
}

struct error *text_init(struct text *text, const struct elf_file *elf)
{
	TRY(text_init_extent(text, elf));
	VECTOR_EACH(stretch, &text->stretches) {
		size_t size = stretch->end - stretch->start;

		/* Pages of these that are never touched take no memory. */
		stretch->bytes = calloc(size, 1);
		stretch->marks = calloc(size, 1);
		stretch->loaded = calloc(size / BLOCK_SIZE + 1, sizeof(bool));
		if (!stretch->bytes || !stretch->marks || !stretch->loaded)
			return error_no_memory();
		if (size > text->largest.end - text->largest.start)
			text->largest = *stretch;
	}
	text->cache = calloc(1, sizeof *text->cache);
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

const struct stretch *text_search(const struct text *text, uint64_t address)
{
	size_t after = VECTOR_UPPER_BOUND(&text->stretches, start, address);

	if (!after || address >= text->stretches.items[after - 1].end)
		return NULL;
	return &text->stretches.items[after - 1];
}

static bool load(const struct text *text, const struct stretch *stretch, size_t block)
{
	size_t offset = block * BLOCK_SIZE;
	struct error *error;

	error = elf_read(text->elf, stretch->file_offset + offset, stretch->bytes + offset,
			 MIN(BLOCK_SIZE, stretch->end - stretch->start - offset));
	stretch->loaded[block] = !error;
	error_destroy(error);
	return stretch->loaded[block];
}

struct bytes text_bytes(struct text *text, uint64_t address, size_t size)
{
	const struct stretch *stretch = text_stretch_at(text, address);
	size_t offset;

	if (!stretch || !size)
		return (struct bytes){ 0 };
	offset = address - stretch->start;
	size = MIN(size, stretch->end - address);
	for (size_t block = offset / BLOCK_SIZE; block <= (offset + size - 1) / BLOCK_SIZE; block++)
		if (!stretch->loaded[block] && !load(text, stretch, block))
			return (struct bytes){ 0 };
	return (struct bytes){ stretch->bytes + offset, size };
}

/* The same, but quick for what has been read before. */
static struct bytes loaded_bytes(struct text *text, uint64_t address, size_t size)
{
	const struct stretch *stretch = &text->largest;
	uint64_t offset = address - stretch->start;

	if (address >= stretch->start && address < stretch->end && stretch->end - address >= size &&
	    stretch->loaded[offset / BLOCK_SIZE] && stretch->loaded[(offset + size) / BLOCK_SIZE])
		return (struct bytes){ stretch->bytes + offset, size };
	return text_bytes(text, address, size);
}

static size_t top_bits(uint64_t key, unsigned count)
{
	return key * UINT64_C(0x9e3779b97f4a7c15) >> (64 - count);
}

/* Cuts `bytes` to `length`, and gives the place for such an instruction. */
static struct seen *place_of(struct text_cache *cache, uint64_t *bytes, unsigned length)
{
	unsigned __int128 mask = ((unsigned __int128)1 << 8 * length) - 1;

	bytes[0] &= (uint64_t)mask;
	bytes[1] &= (uint64_t)(mask >> 64);
	return &cache->seen[top_bits(bytes[0] + 31 * bytes[1], SEEN_BITS)];
}

static bool decode(struct text *text, uint64_t address, struct instruction *instruction)
{
	uint64_t bytes[2];
	struct bytes code = loaded_bytes(text, address, sizeof bytes);
	struct seen *seen;
	uint8_t *length;

	if (code.size < sizeof bytes || text->elf->arch != &arch_x86_64)
		return instruction_decode(text->elf->arch, code, address, instruction);
	memcpy(bytes, code.data, sizeof bytes);
	length = &text->cache->likely_lengths[top_bits(bytes[0] & 0xffffff, HINT_BITS)];
	seen = place_of(text->cache, bytes, *length);
	/* No instruction begins with another, so a match proves the length. */
	if (*length && seen->bytes[0] == bytes[0] && seen->bytes[1] == bytes[1] &&
	    seen->instruction.length == *length) {
		*instruction = seen->instruction;
		instruction->address = address;
		return true;
	}
	if (!instruction_decode(text->elf->arch, code, address, instruction))
		return false;
	if (instruction->is_relative)
		return true;
	memcpy(bytes, code.data, sizeof bytes);
	*length = instruction->length;
	seen = place_of(text->cache, bytes, *length);
	*seen = (struct seen){ { bytes[0], bytes[1] }, *instruction };
	return true;
}

bool text_fetch(struct text *text, uint64_t address, struct instruction *instruction)
{
	/* Neighbours one byte apart are rare, so two addresses share a place. */
	struct instruction *recent = &text->cache->recent[address / 2 % RECENT_SIZE];

	if ((recent->address != address || !recent->length) && !decode(text, address, recent))
		return false;
	*instruction = *recent;
	return true;
}

uint64_t text_find(const struct text *text, uint64_t start, uint64_t end, unsigned with,
		   unsigned without)
{
	const struct stretch *stretch = text_stretch_at(text, start);
	const uint64_t ones = UINT64_MAX / 0xff;
	uint64_t at = start, limit, word;

	if (!stretch)
		return end;
	limit = MIN(end, stretch->end);
	for (; at + sizeof word <= limit; at += sizeof word) {
		memcpy(&word, stretch->marks + (at - stretch->start), sizeof word);
		word = (word & ones * (with | without)) ^ ones * with;
		if ((word - ones) & ~word & ones << 7) /* Some byte is zero. */
			break;
	}
	for (; at < limit; at++)
		if ((stretch->marks[at - stretch->start] & (with | without)) == with)
			return at;
	return end;
}

void text_mark(struct text *text, uint64_t start, uint64_t size, unsigned marks)
{
	const struct stretch *stretch = text_stretch_at(text, start);
	uint8_t *first = stretch ? stretch->marks + (start - stretch->start) : NULL;

	size = stretch ? MIN(size, stretch->end - start) : 0;
	for (uint64_t i = 0; i < size; i++)
		first[i] |= (uint8_t)marks;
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
