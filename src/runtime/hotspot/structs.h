/* The tables in which HotSpot describes its own types, for debuggers. */
#pragma once

#include "base/intern.h"
#include "runtime/runtime.h"

/* Leaves `*symbols` NULL if the file does not export the tables. It is freed with free(). */
struct vm_symbols;
MUST_CHECK struct error *vm_symbols_find(const struct elf_file *elf, struct vm_symbols **symbols);

struct vm_structs {
	/*
	 * "Type::field" for an offset or a static's address, "Type" for a size, or a constant's
	 * name.
	 */
	struct intern names;
	VECTOR(uint64_t) values;
	const char *lacking; /* The first that vm_need() did not find. */
};

/* The error's code is EAGAIN if the library is not yet initialised. */
MUST_CHECK struct error *vm_structs_init(struct vm_structs *structs,
					 const struct vm_symbols *symbols,
					 const struct runtime_process *process);
void vm_structs_deinit(struct vm_structs *structs);

bool vm_has(const struct vm_structs *structs, const char *name);
uint64_t vm_need(struct vm_structs *structs, const char *name);
/* Whichever of the two there is. */
uint64_t vm_need_either(struct vm_structs *structs, const char *name, const char *other);
