/*
 * Room for more program headers, which linkers do not leave. The table cannot go to the end of the
 * file: strip corrupts such files, and before Linux 5.18 AT_PHDR is wrong for them.
 */
#pragma once

#include "attach/headers.h"

/* Sections that move as one, since a segment covers them together. */
struct block {
	uint64_t offset, address, size, alignment;
	bool is_note, is_movable;
	const char *name; /* Of its first section, or of the one that cannot move. */
	/* Unless it goes to the new segment, it follows the new table, at `new_offset`. */
	bool is_evicted;
	uint64_t new_offset, new_address;
};

/* All zero leaves everything where it is. */
struct room {
	VECTOR(struct block) blocks; /* Those that move, in order. */
	/*
	 * If not 0, the first segment begins this many bytes earlier, in the file and in memory,
	 * and a new file header and table stand there. Otherwise the table grows where it is.
	 */
	uint64_t front;
	uint64_t end; /* In the old file, where the table and the blocks ended. */
};

void room_deinit(struct room *room);

MUST_CHECK struct error *room_find(const struct elf_file *elf, const struct headers *headers,
				   size_t extra_headers, struct room *room);

/* The block that holds these bytes of the old file, or NULL. */
const struct block *room_block_of(const struct room *room, uint64_t offset, uint64_t size);

/* The first position from `least` on that is aligned as the block was. */
static inline uint64_t block_position(const struct block *block, uint64_t least)
{
	return least + ((block->address - least) & (block->alignment - 1));
}
