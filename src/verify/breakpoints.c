#include "verify/breakpoints.h"

#include <elf.h>
#include <errno.h>

#include "elf/symbols.h"

struct breakpoint {
	const struct image *image;
	uint64_t address; /* The file's own. */
	char original[BREAKPOINT_BYTES];
};

void breakpoints_deinit(struct breakpoints *breakpoints)
{
	map_deinit(&breakpoints->searched);
	VECTOR_DEINIT(&breakpoints->list);
}

/* Naming every symbol is slow. A mangled one holds the last word of its name, but for operators. */
static bool may_demangle_to(const char *symbol, const char *function)
{
	const char *colon = strrchr(function, ':'), *word = colon ? colon + 1 : function;

	if ((strncmp(symbol, "_Z", 2) != 0 && strncmp(symbol, "_R", 2) != 0) ||
	    strstr(symbol, ".cold"))
		return false;
	return !strncmp(word, "operator", strlen("operator")) ||
	       memmem(symbol, strlen(symbol), word, strcspn(word, "<[{~"));
}

static struct error *matches(struct breakpoints *breakpoints, struct image *image,
			     const struct elf_symbol *symbol, bool *is_match)
{
	const char *name = symbol->name;

	if (strcmp(name, breakpoints->function) != 0 &&
	    may_demangle_to(name, breakpoints->function))
		TRY(methods_name(breakpoints->methods, image, symbol->address, &name));
	*is_match = symbol->is_code && !strcmp(name, breakpoints->function);
	return NULL;
}

static struct error *search(struct breakpoints *breakpoints, struct image *image)
{
	const struct warnings *warnings = breakpoints->methods->warnings;
	AUTO_PTR(elf_file) debug = debug_file_find(image->elf, &image->search);
	AUTO(elf_symbols) symbols = { 0 };

	TRY(map_put(&breakpoints->searched, (uintptr_t)image, image));
	warn_of(warnings, elf_symbols_add_symtab(&symbols, image->elf));
	warn_of(warnings, elf_symbols_add_dynsym(&symbols, image->elf));
	if (debug)
		warn_of(warnings, elf_symbols_add_symtab(&symbols, debug));
	VECTOR_EACH(symbol, &symbols.list) {
		AUTO(elf_data) first = { 0 };
		struct breakpoint point = { image, .address = symbol->address };
		bool is_match;

		TRY(matches(breakpoints, image, symbol, &is_match));
		if (!is_match)
			continue;
		TRY(elf_read_address(image->elf, symbol->address, BREAKPOINT_BYTES, &first));
		memcpy(point.original, first.data, BREAKPOINT_BYTES);
		TRY(VECTOR_PUSH(&breakpoints->list, point));
	}
	return NULL;
}

static struct error *write_code(pid_t task, uint64_t address, const char *code)
{
	uint64_t aligned = address - address % sizeof(long);
	size_t place = address - aligned - address % BREAKPOINT_BYTES;
	long word;

	errno = 0;
	word = machine_request(PTRACE_PEEKTEXT, task, aligned, 0);
	memcpy((char *)&word + place, code, BREAKPOINT_BYTES);
	if (!errno)
		machine_request(PTRACE_POKETEXT, task, aligned, (uint64_t)word);
	return errno && errno != ESRCH ? error_errno(errno, "cannot set a breakpoint") : NULL;
}

struct error *breakpoints_set(struct breakpoints *breakpoints, struct code_memory *code,
			      bool planted)
{
	VECTOR_EACH(mapping, &code->view.process->space.mappings) {
		struct mapping_part part;
		struct code_place place;
		struct image *image;

		code_find(&code->view, mapping->start, &place);
		image = mapping->file ? mapping->file->image : NULL;
		if (!image)
			continue;
		if (!map_find(&breakpoints->searched, (uintptr_t)image))
			TRY(search(breakpoints, image));
		for (uint64_t at = mapping->start;
		     mapping_next_part(mapping, image->elf, at, &part); at = part.end)
			VECTOR_EACH(point, &breakpoints->list) {
				uint64_t address = point->address + part.bias;

				if (point->image == image && address >= part.start &&
				    address < part.end)
					warn_of(breakpoints->methods->warnings,
						write_code(code->view.task, address,
							   planted ? BREAKPOINT : point->original));
			}
	}
	code_memory_deinit(code);
	return NULL;
}

bool breakpoints_hold(const struct breakpoints *breakpoints, struct code_memory *code,
		      uint64_t address)
{
	struct code_place place;

	code_find(&code->view, address, &place);
	VECTOR_EACH(point, &breakpoints->list)
		if (point->image == place.image && point->address == address - place.part.bias)
			return true;
	return false;
}
