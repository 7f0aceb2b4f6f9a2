/* A file's machine code, read as it is needed, with marks on its bytes. */
#pragma once

#include "arch/instruction.h"
#include "elf/file.h"

enum mark {
	MARK_OPEN = 1,	 /* No other source covers it. */
	MARK_START = 2,	 /* An instruction starts here, if the code is read straight through. */
	MARK_HEAD = 4,	 /* Something jumps here. */
	MARK_ENTRY = 8,	 /* A function starts here. */
	MARK_STOPS = 16, /* A call that does not return. */
	MARK_DONE = 32,	 /* It has its row. */
	MARK_NAMED = 64, /* An instruction takes its address. */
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
	struct instruction *cache;
};

enum {
	TEXT_MAX_BYTES = 1 << 30
};

/* The executable sections, or failing those the executable segments. */
MUST_CHECK struct error *text_init(struct text *text, const struct elf_file *elf);
void text_deinit(struct text *text);

/* At most `size` bytes; none outside the code, or if the file cannot be read. */
struct bytes text_bytes(struct text *text, uint64_t address, size_t size);

bool text_fetch(struct text *text, uint64_t address, struct instruction *instruction);

/* 0 outside the code. */
unsigned text_marks(const struct text *text, uint64_t address);
void text_mark(struct text *text, uint64_t start, uint64_t size, unsigned marks);

/* The first address from `address` on that is not open padding, or has one of `marks`. */
uint64_t text_skip_padding(struct text *text, uint64_t address, unsigned marks);
