/* Names, lines and inlined calls from Go's PC table. */
#pragma once

#include "symbols/dwarf/source.h"

struct go_names;

/* `*names` is NULL if the file has no Go. */
MUST_CHECK struct error *go_names_create(const struct elf_file *elf, struct go_names **names);
void go_names_destroy(struct go_names *names);
DEFINE_AUTO_PTR(go_names)

/* From now on lookups give inlined calls, files and lines too. */
MUST_CHECK struct error *go_names_read_source(struct go_names *names, const struct elf_file *elf);

/*
 * Appends the frames at `address`, innermost first, or none if that is not Go's code. Their strings
 * last as long as `names`.
 */
MUST_CHECK struct error *go_names_find(const struct go_names *names, uint64_t address,
				       struct frame_list *frames);
