/*
 * Where everything goes in the new file:
 *
 *	[front]  loaded bytes  [zeros]  new segment  unloaded sections  names  headers  [appended]
 *
 * The new segment holds what was evicted to make room for the program headers, then .sframe.
 */
#pragma once

#include "attach/room.h"

/* Fills the last page of a dynamic loader. */
#define PADDING_SECTION ".unspool.pad"

/* Bytes of the old file, and their offset in the new one. */
struct span {
	uint64_t from, to, size;
};

struct layout {
	struct headers headers; /* The new ones. */
	struct room room;
	struct span loaded, unloaded, appended;
	Elf64_Shdr sframe;
};

void layout_deinit(struct layout *layout);

MUST_CHECK struct error *layout_make(const struct elf_file *elf, const struct headers *old,
				     uint64_t sframe_size, struct layout *layout);
