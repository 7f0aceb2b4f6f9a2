/* Addresses to names. A namer serves one file, or the running kernel. */
#pragma once

#include "elf/debug_file.h"
#include "symbols/demangle.h"

/* Its strings last until the namer's next lookup. */
struct named_frame {
	const char *name; /* Demangled, or "file+0xADDRESS" with the start of the function. */
	const char *linkage_name; /* NULL where it is the name. */
	const char *file;	  /* NULL where unknown. */
	uint32_t line, start_line;
};

struct named_frames {
	const struct named_frame *frames; /* Innermost first; all but the last are inlined. */
	size_t count;			  /* At least 1. */
	bool has_symbol;		  /* False for "file+0xADDRESS". */
	const char *module;		  /* For kernel code: its module, or "bpf"; else NULL. */
};

struct function_ranges;
struct namer;

/*
 * `elf` must outlive the namer, and the last part of its name is the "file" of nameless frames.
 * Damage to a symbol table or debug file is a warning, and costs only the names that it held.
 * Lookups can warn too, so the context of `warnings` must also outlive the namer.
 */
MUST_CHECK struct error *namer_create(const struct elf_file *elf, const struct debug_search *search,
				      const struct warnings *warnings, struct namer **namer);
/*
 * From a file in the format of /proc/kallsyms. If that cannot be read or hides its addresses, there
 * is a warning, and every frame is "kernel+0xADDRESS".
 */
MUST_CHECK struct error *namer_create_kernel(const char *kallsyms_path,
					     const struct warnings *warnings, struct namer **namer);
void namer_destroy(struct namer *namer);
DEFINE_AUTO_PTR(namer)

/*
 * From now on a file's namer gives inlined calls, files and lines too, if it has DWARF. Damage to
 * that is a warning. `search` and `warnings` are those that the namer was made with.
 */
void namer_read_source(struct namer *namer, const struct debug_search *search,
		       const struct warnings *warnings);

/* About how many bytes a new namer for `elf` would hold, with or without namer_read_source(). */
uint64_t namer_size(const struct elf_file *elf, const struct debug_search *search,
		    bool reads_source);

/* Does the slow part of a later lookup. Returns about how many bytes the namer has grown by. */
uint64_t namer_prepare(struct namer *namer, uint64_t address);

/* Groups code with no symbol and no FDE. `functions` must outlive the namer, which is a file's. */
void namer_set_derived_functions(struct namer *namer, const struct function_ranges *functions);

/* `address` lies inside an instruction: for a return address, pass one less. */
MUST_CHECK struct error *namer_lookup(struct namer *namer, uint64_t address,
				      struct named_frames *result);
/* The same without DWARF, and so without the memory that its units would take. */
MUST_CHECK struct error *namer_lookup_symbol(struct namer *namer, uint64_t address,
					     struct named_frames *result);
