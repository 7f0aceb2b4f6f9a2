/*
 * A unit in a .dwo file. libdw ties one to its skeleton only by opening whatever path the skeleton
 * names, so here the file is read on its own, and its addresses are taken from the skeleton's.
 */
#pragma once

#include "elf/debug_file.h"
#include "symbols/dwarf/copy.h"
#include "symbols/spans.h"

struct split_unit {
	struct dwarf_copy copy;
	Dwarf_Die root;
	Dwarf_Half version;
	uint8_t address_size, offset_size;
	uint64_t base_address;
	struct bytes addresses, ranges; /* From where this unit's part starts. */
};

bool split_is_skeleton(Dwarf_Die *root);

/* `skeleton` is a unit of `program`, which is the DWARF of `elf`. Close `split->copy` after use. */
MUST_CHECK struct error *split_unit_open(struct split_unit *split, Dwarf_Die *skeleton,
					 const struct dwarf_copy *program,
					 const struct elf_file *elf,
					 const struct debug_search *search);

/* Adds the code of one of the unit's entries. */
MUST_CHECK struct error *split_unit_add_spans(const struct split_unit *split, Dwarf_Die *die,
					      uint32_t number, struct spans *spans);
