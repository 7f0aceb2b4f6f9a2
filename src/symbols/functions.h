/* Which function of an ELF file holds an address, by its symbols, its PLT and its FDEs. */
#pragma once

#include "elf/debug_file.h"

struct found_function {
	const char *symbol; /* As in the file; NULL if it has none. Good until the next search. */
	uint64_t start;	    /* Without a symbol: the start of the function, or else the address. */
	bool is_plt_stub;   /* `symbol` is where the stub leads. */
};

struct function_index;
struct function_ranges;

/* `elf` and the context of `warnings` must outlive the index. */
MUST_CHECK struct error *function_index_create(const struct elf_file *elf,
					       const struct debug_search *search,
					       const struct warnings *warnings,
					       struct function_index **index);
void function_index_destroy(struct function_index *index);
DEFINE_AUTO_PTR(function_index)

/* The functions that have no FDE. They must outlive the index. */
void function_index_set_derived(struct function_index *index,
				const struct function_ranges *derived);

/* NULL if none was found. */
const struct elf_file *function_index_debug_file(const struct function_index *index);

struct found_function function_index_find(struct function_index *index, uint64_t address);
