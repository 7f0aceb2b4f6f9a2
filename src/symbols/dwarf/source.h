/* The inlined calls, file and line at an address, from DWARF. A unit is read when first needed. */
#pragma once

#include "symbols/namer.h"

struct source_index;

struct frame_list {
	VECTOR(struct named_frame) list;
};

/*
 * From `elf`, or else from `debug`, which may be NULL. `*index` is NULL if neither has DWARF.
 * `elf`, and what `search` and `warnings` point to, must outlive the index.
 */
MUST_CHECK struct error *source_index_create(const struct elf_file *elf,
					     const struct elf_file *debug,
					     const struct debug_search *search,
					     const struct warnings *warnings,
					     struct source_index **index);
void source_index_destroy(struct source_index *index);
DEFINE_AUTO_PTR(source_index)

/*
 * Reads the unit that holds `address`, if that is still to do. Returns about how many bytes it
 * took.
 */
uint64_t source_index_prepare(struct source_index *index, uint64_t address);

/*
 * Appends the frames at `address`, innermost first, or none. The last may have the name "". Their
 * strings last as long as the index.
 */
MUST_CHECK struct error *source_index_find(struct source_index *index, uint64_t address,
					   struct frame_list *frames);
