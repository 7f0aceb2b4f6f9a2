/* A file's machine code, read as it is needed, with marks on its bytes. */
#pragma once

#include "arch/instruction.h"
#include "elf/file.h"

enum mark {
	MARK_OPEN = 1,	     /* No other source covers it. */
	MARK_START = 2,	     /* An instruction starts here, if the code is read straight through. */
	MARK_HEAD = 4,	     /* Something jumps here. */
	MARK_ENTRY = 8,	     /* A function starts here. */
	MARK_STOPS = 16,     /* A call that does not return. */
	MARK_DONE = 32,	     /* It has its row. */
	MARK_NAMED = 64,     /* An instruction takes its address. */
	MARK_DISPUTED = 128, /* Its row has been overruled. */
};

struct stretch {
	uint64_t start, end, file_offset;
	uint8_t *bytes, *marks;
	bool *loaded; /* For each block. */
};

struct text {
	const struct elf_file *elf;
	VECTOR(struct stretch) stretches; /* Sorted, and none overlaps. */
	uint64_t size;
	struct stretch largest; /* A copy, which spares most searches. */
	struct text_cache *cache;
};

enum {
	TEXT_MAX_BYTES = 1 << 30,
	FUNCTION_ALIGNMENT = 16,
};

/* The executable sections, or failing those the executable segments. */
MUST_CHECK struct error *text_init(struct text *text, const struct elf_file *elf);
/* Only where the code is, and its size: nothing can be read or marked. */
MUST_CHECK struct error *text_init_extent(struct text *text, const struct elf_file *elf);
void text_deinit(struct text *text);

/* At most `size` bytes; none outside the code, or if the file cannot be read. */
struct bytes text_bytes(struct text *text, uint64_t address, size_t size);

bool text_fetch(struct text *text, uint64_t address, struct instruction *instruction);

/* NULL outside the code. */
const struct stretch *text_search(const struct text *text, uint64_t address);

static inline const struct stretch *text_stretch_at(const struct text *text, uint64_t address)
{
	return address >= text->largest.start && address < text->largest.end
		       ? &text->largest
		       : text_search(text, address);
}

/* 0 outside the code. */
static inline unsigned text_marks(const struct text *text, uint64_t address)
{
	const struct stretch *stretch = text_stretch_at(text, address);

	return stretch ? stretch->marks[address - stretch->start] : 0;
}

/* The first address in [start, end) that has all of `with` and none of `without`, or `end`. */
uint64_t text_find(const struct text *text, uint64_t start, uint64_t end, unsigned with,
		   unsigned without);

void text_mark(struct text *text, uint64_t start, uint64_t size, unsigned marks);

/* The first address from `address` on that is not open padding, or has one of `marks`. */
uint64_t text_skip_padding(struct text *text, uint64_t address, unsigned marks);
