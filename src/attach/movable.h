/*
 * Which sections can change their address. A linked file keeps no record of what its code refers
 * to, so a section must be of a kind that is found through a header or a dynamic tag; and then no
 * symbol or relocation may point into it.
 */
#pragma once

#include "attach/headers.h"

/* The dynamic tag that holds the address of such a section, or DT_NULL. */
int64_t movable_tag(const Elf64_Shdr *section);

bool movable_kind(const struct headers *headers, const Elf64_Shdr *section);

/* Sets `pinned[i]` for each section of a movable kind that something points into. */
MUST_CHECK struct error *movable_find_pins(const struct elf_file *elf,
					   const struct headers *headers, bool *pinned);
