#include "symbols/namer.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/numbers.h"
#include "symbols/dwarf/copy.h"
#include "symbols/dwarf/source.h"
#include "symbols/functions.h"
#include "symbols/go_names.h"
#include "symbols/kallsyms.h"

struct namer {
	const struct elf_file *elf;
	const char *file_name;
	struct source_index *source;	  /* May be NULL. */
	struct go_names *go;		  /* May be NULL. */
	struct function_index *functions; /* NULL for the kernel. */
	struct elf_symbols kernel_symbols;
	/* The last result, and the strings made for it. */
	struct frame_list frames;
	char *name, *linkage_name;
};

struct error *namer_create(const struct elf_file *elf, const struct debug_search *search,
			   const struct warnings *warnings, struct namer **result)
{
	AUTO_PTR(namer) namer = calloc(1, sizeof(*namer));
	const char *slash = strrchr(elf->name, '/');

	if (!namer)
		return error_no_memory();
	namer->elf = elf;
	namer->file_name = slash ? slash + 1 : elf->name;
	TRY(function_index_create(elf, search, warnings, &namer->functions));
	/* Damage to Go's table is reported where its rows are read. */
	error_destroy(go_names_create(elf, &namer->go));
	*result = TAKE(namer);
	return NULL;
}

struct error *namer_create_kernel(const char *kallsyms_path, const struct warnings *warnings,
				  struct namer **result)
{
	struct namer *namer = calloc(1, sizeof(*namer));

	if (!namer)
		return error_no_memory();
	namer->file_name = "kernel";
	warn_of(warnings, error_prefix(kallsyms_read(kallsyms_path, &namer->kernel_symbols),
				       "kernel frames have no names"));
	*result = namer;
	return NULL;
}

void namer_destroy(struct namer *namer)
{
	if (!namer)
		return;
	source_index_destroy(namer->source);
	go_names_destroy(namer->go);
	VECTOR_DEINIT(&namer->frames.list);
	function_index_destroy(namer->functions);
	elf_symbols_deinit(&namer->kernel_symbols);
	free(namer->name);
	free(namer->linkage_name);
	free(namer);
}

void namer_read_source(struct namer *namer, const struct debug_search *search,
		       const struct warnings *warnings)
{
	const struct elf_file *debug = function_index_debug_file(namer->functions);

	if (namer->go)
		warn_of(warnings, go_names_read_source(namer->go, namer->elf));
	if (!namer->source)
		warn_of(warnings, error_prefix(source_index_create(namer->elf, debug, search,
								   warnings, &namer->source),
					       "inlined calls and lines are missing"));
}

static uint64_t size_of_names(const struct elf_file *elf, bool reads_source)
{
	/* A symbol takes 40 bytes here for its 24 in the file, and xz packs them 4 to 1. */
	static const struct {
		const char *name;
		uint64_t factor;
	} tables[] = { { ".symtab", 2 }, { ".strtab", 1 },	  { ".dynsym", 2 },
		       { ".dynstr", 1 }, { ".gnu_debugdata", 6 }, { ".gopclntab", 1 } };
	uint64_t size = reads_source ? dwarf_copy_size(elf) : 0;

	for (size_t i = 0; i < ARRAY_COUNT(tables); i++) {
		const struct elf_section *section = elf_find_section(elf, tables[i].name);

		if (section)
			size += tables[i].factor *
				MIN(elf_inflated_size(elf, section), ELF_DATA_MAX);
	}
	return size;
}

uint64_t namer_size(const struct elf_file *elf, const struct debug_search *search,
		    bool reads_source)
{
	AUTO_PTR(elf_file) debug = debug_file_find(elf, search);
	AUTO_PTR(elf_file) shared = NULL;
	uint64_t size = size_of_names(elf, reads_source);

	if (debug)
		size += size_of_names(debug, reads_source && !debug_file_has_dwarf(elf));
	if (reads_source)
		error_destroy(debug_file_find_shared(debug ?: elf, search, &shared));
	return size + (shared ? dwarf_copy_size(shared) : 0);
}

uint64_t namer_prepare(struct namer *namer, uint64_t address)
{
	return namer->source ? source_index_prepare(namer->source, address) : 0;
}

void namer_set_derived_functions(struct namer *namer, const struct function_ranges *functions)
{
	function_index_set_derived(namer->functions, functions);
}

PRINTF_LIKE(2) static struct error *replace_text(char **text, const char *format, ...)
{
	va_list arguments;
	int size;

	free(*text);
	va_start(arguments, format);
	size = vasprintf(text, format, arguments);
	va_end(arguments);
	if (size >= 0)
		return NULL;
	*text = NULL;
	return error_no_memory();
}

static struct error *name_frame(struct namer *namer, const struct found_function *found,
				struct named_frame *frame)
{
	const char *suffix = found->is_plt_stub ? "@plt" : "";
	AUTO_FREE char *demangled = NULL;

	if (!found->symbol)
		return replace_text(&namer->name, "%s+0x%" PRIx64, namer->file_name, found->start);
	TRY(demangle(found->symbol, DEMANGLE_SHORT, &demangled));
	if (demangled) {
		TRY(replace_text(&namer->linkage_name, "%s%s", found->symbol, suffix));
		frame->linkage_name = namer->linkage_name;
	}
	return replace_text(&namer->name, "%s%s", demangled ? demangled : found->symbol, suffix);
}

struct error *namer_lookup(struct namer *namer, uint64_t address, struct named_frames *result)
{
	struct found_function found = { .start = address };
	const char *module = "";
	struct named_frame *outermost;
	bool is_named_by_source;

	if (namer->functions) {
		found = function_index_find(namer->functions, address);
	} else {
		const struct elf_symbol *symbol = kallsyms_find(&namer->kernel_symbols, address);

		if (symbol) {
			found.symbol = symbol->name;
			module = kallsyms_module(symbol);
		}
	}
	namer->frames.list.count = 0;
	if (namer->go)
		TRY(go_names_find(namer->go, address, &namer->frames));
	/* Go's own names serve whether or not it is stripped. Its symbols can end in ".abi0". */
	if (namer->frames.list.count)
		found.symbol = NULL;
	else if (namer->source && !found.is_plt_stub)
		TRY(source_index_find(namer->source, address, &namer->frames));
	if (!namer->frames.list.count)
		TRY(VECTOR_PUSH(&namer->frames.list, (struct named_frame){ .name = "" }));
	/* DWARF has the name in the source, and a symbol the one that callers know. */
	outermost = &namer->frames.list.items[namer->frames.list.count - 1];
	is_named_by_source = !found.symbol && outermost->name[0];
	if (!is_named_by_source) {
		outermost->linkage_name = NULL;
		TRY(name_frame(namer, &found, outermost));
		outermost->name = namer->name;
	}
	*result = (struct named_frames){
		.frames = namer->frames.list.items,
		.count = namer->frames.list.count,
		.has_symbol = found.symbol || is_named_by_source,
		.module = *module ? module : NULL,
	};
	return NULL;
}

struct error *namer_lookup_symbol(struct namer *namer, uint64_t address,
				  struct named_frames *result)
{
	struct source_index *source = TAKE(namer->source);
	struct error *error = namer_lookup(namer, address, result);

	namer->source = source;
	return error;
}
