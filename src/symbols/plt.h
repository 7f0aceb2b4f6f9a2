/*
 * Where a PLT stub leads. Linkers differ in how they order and size their stubs, so each is
 * decoded, and named by the relocation of the slot that it jumps through.
 */
#pragma once

#include "base/map.h"
#include "elf/dynamic.h"

struct plt_relocation {
	uint64_t slot, resolver;
	uint32_t symbol;
};

/* Set the first two fields, and zero the rest. Relocations are read when first needed. */
struct plt {
	const struct elf_file *elf;
	const struct elf_dynamic *dynamic;
	VECTOR(struct plt_relocation) relocations; /* The PLT's own first, in the file's order. */
	struct map by_slot;			   /* To an index in `relocations`. */
	size_t own_count;
	bool has_read_own, has_read_others;
	struct elf_data name;
};

struct plt_target {
	const char *name;  /* Good until the next search. */
	uint64_t resolver; /* In place of a name: the address of an indirect function. */
};

void plt_deinit(struct plt *plt);

/* Whether the section headers put `address` in a PLT. */
bool plt_holds(const struct plt *plt, uint64_t address);

/* `target` is all zero if no stub holds `address`. */
MUST_CHECK struct error *plt_find(struct plt *plt, uint64_t address, struct plt_target *target);
