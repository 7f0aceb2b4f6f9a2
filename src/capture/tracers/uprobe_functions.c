/* Where the functions that a user names begin. */
#include <elf.h>
#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>

#include "arch/instruction.h"
#include "base/numbers.h"
#include "capture/tracers/uprobe_names.h"
#include "rows/go/module.h"
#include "symbols/demangle.h"
#include "symbols/functions.h"
#include "symbols/mini_debug.h"

enum {
	LONGEST_STACK_CHECK = 32,
	VERSION_INDEX_MASK = 0x7fff,
};

struct lookup {
	const struct elf_file *elf;
	struct elf_symbols symbols;
	struct go_module go;
	bool is_stripped;
	struct near_names near;
	bool is_glob, has_met_ifunc;
};

static void lookup_deinit(struct lookup *lookup)
{
	elf_symbols_deinit(&lookup->symbols);
	go_module_deinit(&lookup->go);
}

static struct error *add_go_functions(struct lookup *lookup)
{
	for (uint32_t i = 0; i < lookup->go.table.count; i++) {
		struct go_function function;

		if (go_table_function(&lookup->go.table, i, &function) && function.name)
			TRY(VECTOR_PUSH(&lookup->symbols.list,
					(struct elf_symbol){ function.start, 0, function.name,
							     STT_FUNC, .is_code = true }));
	}
	return NULL;
}

/* Damage to one table leaves the others. */
static struct error *read_symbols(struct lookup *lookup, const struct debug_search *search)
{
	const struct elf_file *elf = lookup->elf;
	AUTO_PTR(elf_file) debug = NULL;

	error_destroy(go_module_read(elf, &lookup->go));
	error_destroy(elf_symbols_add_symtab(&lookup->symbols, elf));
	if (!lookup->symbols.list.count && (debug = debug_file_find(elf, search)))
		error_destroy(elf_symbols_add_symtab(&lookup->symbols, debug));
	lookup->is_stripped = !lookup->symbols.list.count;
	error_destroy(elf_symbols_add_dynsym(&lookup->symbols, elf));
	if (!lookup->is_stripped)
		return NULL;
	error_destroy(mini_debug_add_symbols(&lookup->symbols, elf));
	return add_go_functions(lookup);
}

/*
 * A Go function whose stack is too small, or that is to be preempted, starts again from the top. So
 * the probe goes after its check: a comparison with the limit at 16(%r14), and a branch.
 */
static uint64_t skip_stack_check(const struct lookup *lookup, uint64_t start)
{
	static const uint8_t with_limit[] = { 0x3b, 0x66, 0x10 };
	AUTO(elf_data) code = { 0 };
	struct go_function function;
	struct instruction one;
	bool has_compared = false;

	if (!lookup->go.table.count || !go_table_find(&lookup->go.table, start, &function))
		return start;
	error_destroy(elf_read_address(lookup->elf, start, LONGEST_STACK_CHECK, &code));
	for (size_t at = 0; at < code.size; at += one.length) {
		if (!instruction_decode(lookup->elf->arch,
					(struct bytes){ code.data + at, code.size - at },
					start + at, &one) ||
		    !instruction_falls_through(&one))
			break;
		if (has_compared)
			return one.flow == FLOW_BRANCH ? instruction_end(&one) : start;
		has_compared = one.length == 1 + sizeof with_limit &&
			       !memcmp(code.data + at + 1, with_limit, sizeof with_limit);
	}
	return start;
}

static struct error *add_entry(struct lookup *lookup, uint64_t address, uint8_t type,
			       struct uprobe_site_list *list)
{
	struct uprobe_site site = { 0 };

	lookup->has_met_ifunc |= type == STT_GNU_IFUNC;
	if (type == STT_GNU_IFUNC ||
	    !uprobe_code_offset_of(lookup->elf, skip_stack_check(lookup, address), &site.offset))
		return NULL;
	return VECTOR_PUSH(&list->sites, site);
}

/* A compiler's copy of a function is entered in its place. A part of one is reached from it. */
static size_t length_without_copy_suffix(const char *symbol)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".lto_priv.", ".llvm.",
						".__uniq." };
	size_t length = strlen(symbol);

	for (size_t i = 0; i < ARRAY_COUNT(suffixes) && !strstr(symbol, ".part."); i++) {
		const char *suffix = strstr(symbol, suffixes[i]);

		if (suffix)
			length = MIN(length, (size_t)(suffix - symbol));
	}
	return length;
}

static bool is_cold_part(const char *symbol)
{
	const char *suffix = strstr(symbol, ".cold");

	return suffix && (!suffix[strlen(".cold")] || suffix[strlen(".cold")] == '.');
}

static bool is_wanted(const struct lookup *lookup, const char *name)
{
	return name && !(lookup->is_glob ? fnmatch(lookup->near.wanted, name, 0)
					 : strcmp(lookup->near.wanted, name));
}

static struct error *match_symbol(struct lookup *lookup, const char *symbol, bool *matches)
{
	AUTO_FREE char *plain = strndup(symbol, length_without_copy_suffix(symbol));
	AUTO_FREE char *brief = NULL;
	AUTO_FREE char *full = NULL;

	if (!plain)
		return error_no_memory();
	*matches = !strcmp(symbol, lookup->near.wanted);
	if (*matches || is_cold_part(symbol))
		return NULL;
	TRY(demangle(plain, DEMANGLE_SHORT, &brief));
	if (brief && strpbrk(lookup->near.wanted, "(<["))
		TRY(demangle(plain, DEMANGLE_FULL, &full));
	*matches = is_wanted(lookup, plain) || is_wanted(lookup, brief) || is_wanted(lookup, full);
	near_names_consider(&lookup->near, full ?: brief ?: plain);
	return NULL;
}

static struct error *add_matches(struct lookup *lookup, struct uprobe_site_list *list)
{
	VECTOR_EACH(symbol, &lookup->symbols.list) {
		/* A label in assembly code may be anywhere in a function, or mark data. */
		bool is_function = symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC ||
				   (symbol->type == STT_NOTYPE && !lookup->is_glob);
		bool matches = false;

		if (symbol->is_code && is_function)
			TRY(match_symbol(lookup, symbol->name, &matches));
		if (matches)
			TRY(add_entry(lookup, symbol->address, symbol->type, list));
	}
	return NULL;
}

static const char *string_at(const struct elf_data *strings, uint32_t offset)
{
	return offset < strings->size ? (const char *)strings->data + offset : "";
}

static struct error *read_named_section(const struct elf_file *elf, const char *name,
					struct elf_data *data)
{
	const struct elf_section *section = elf_find_section(elf, name);

	return section ? elf_read_section(elf, section, data) : NULL;
}

/* The number of a version that the file defines, or 0. */
static uint16_t find_version(const struct elf_data *definitions, const struct elf_data *strings,
			     const char *version)
{
	Elf64_Verdef definition = { .vd_next = 1 };

	for (uint64_t at = 0; definition.vd_next && at + sizeof definition <= definitions->size;
	     at += definition.vd_next) {
		struct reader name = reader_of(elf_data_bytes(definitions), "");

		memcpy(&definition, definitions->data + at, sizeof definition);
		reader_seek(&name, at + definition.vd_aux);
		if (!strcmp(string_at(strings, reader_u32(&name)), version))
			return definition.vd_ndx;
	}
	return 0;
}

/* For NAME@VERSION or NAME@@VERSION. */
static struct error *add_version(struct lookup *lookup, struct uprobe_site_list *list)
{
	const char *wanted = lookup->near.wanted;
	size_t length = strcspn(wanted, "@");
	AUTO(elf_data) definitions = { 0 };
	AUTO(elf_data) versions = { 0 };
	AUTO(elf_data) symbols = { 0 };
	AUTO(elf_data) strings = { 0 };
	struct reader numbers;
	uint16_t number;
	Elf64_Sym symbol;

	TRY(read_named_section(lookup->elf, ".gnu.version_d", &definitions));
	TRY(read_named_section(lookup->elf, ".gnu.version", &versions));
	TRY(read_named_section(lookup->elf, ".dynsym", &symbols));
	TRY(read_named_section(lookup->elf, ".dynstr", &strings));
	number = find_version(&definitions, &strings, strrchr(wanted, '@') + 1);
	numbers = reader_of(elf_data_bytes(&versions), ".gnu.version");
	for (size_t at = 0; number && at + sizeof symbol <= symbols.size; at += sizeof symbol) {
		const char *name;

		memcpy(&symbol, symbols.data + at, sizeof symbol);
		name = string_at(&strings, symbol.st_name);
		if ((reader_u16(&numbers) & VERSION_INDEX_MASK) == number &&
		    ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT && strlen(name) == length &&
		    !strncmp(name, wanted, length))
			TRY(add_entry(lookup, symbol.st_value, ELF64_ST_TYPE(symbol.st_info),
				      list));
	}
	return NULL;
}

/* The start of the function that holds `address`; that address itself if nothing tells. */
static struct error *find_start(const struct lookup *lookup, const struct uprobe_file *file,
				uint64_t address, uint64_t *start)
{
	AUTO_PTR(function_index) index = NULL;
	struct found_function found;
	struct go_function function;

	TRY(function_index_create(file->elf, file->search, NULL, &index));
	found = function_index_find(index, address);
	*start = found.start;
	if (lookup->go.table.count && go_table_find(&lookup->go.table, address, &function)) {
		*start = function.start;
		return NULL;
	}
	VECTOR_EACH(symbol, &lookup->symbols.list)
		if (found.symbol && symbol->address <= address &&
		    !strcmp(symbol->name, found.symbol))
			*start = symbol->address;
	return NULL;
}

/* A breakpoint inside an instruction would change what the program does. */
static struct error *check_boundary(const struct uprobe_file *file, uint64_t start,
				    uint64_t address)
{
	AUTO(elf_data) code = { 0 };
	struct instruction one = { 0 };
	uint64_t at;

	TRY(elf_read_address(file->elf, start, address - start + LONGEST_INSTRUCTION, &code));
	for (at = 0; start + at < address && at < code.size; at += one.length)
		if (!instruction_decode(file->elf->arch,
					(struct bytes){ code.data + at, code.size - at },
					start + at, &one))
			return error_new("cannot tell whether an instruction begins at 0x%" PRIx64,
					 address);
	if (start + at != address)
		return error_new("0x%" PRIx64 " is inside the instruction at 0x%" PRIx64, address,
				 one.address);
	return NULL;
}

static struct error *add_address(const struct lookup *lookup, const struct uprobe_file *file,
				 struct uprobe_site_list *list)
{
	struct uprobe_site site = { 0 };
	const char *text = lookup->near.wanted;
	char *end;
	uint64_t start, address = strtoull(text, &end, 16);

	if (*end || !uprobe_code_offset_of(file->elf, address, &site.offset))
		return error_new("no code at %s; give an address as nm or objdump prints it", text);
	TRY(find_start(lookup, file, address, &start));
	TRY(check_boundary(file, start, address));
	return VECTOR_PUSH(&list->sites, site);
}

static struct error *explain_ifunc(const struct lookup *lookup)
{
	const char *wanted = lookup->near.wanted;

	return error_new("%s is an IFUNC, whose code only picks an implementation for the CPU; "
			 "name that one, as a CPU profile shows it, or all by a glob such as "
			 "'__%.*s_*'%s",
			 wanted, (int)strcspn(wanted, "@"), wanted,
			 lookup->is_stripped ? " (both need the file's debug symbols)" : "");
}

struct error *uprobe_find_function(const struct uprobe_file *file, const char *wanted,
				   struct uprobe_site_list *list)
{
	AUTO(lookup) lookup = { file->elf, .near.wanted = wanted };

	TRY(read_symbols(&lookup, file->search));
	if (!strncmp(wanted, "0x", 2))
		return add_address(&lookup, file, list);
	TRY(add_matches(&lookup, list));
	if (!list->sites.count && strchr(wanted, '@'))
		TRY(add_version(&lookup, list));
	/* Otherwise the old memcpy, which nothing calls, would stand for the new one. */
	if (lookup.has_met_ifunc)
		return explain_ifunc(&lookup);
	/* A name may hold these itself, as operator* and main.(*T).Method do. */
	lookup.is_glob = !list->sites.count && strpbrk(wanted, "*?[");
	if (lookup.is_glob)
		TRY(add_matches(&lookup, list));
	if (list->sites.count)
		return NULL;
	return near_names_suggest(
		&lookup.near,
		error_with_code(ENOENT, "no function %s (%s)", wanted,
				lookup.is_stripped && !lookup.go.table.count
					? "the file is stripped, and no debug file was found"
					: "one that is always inlined has no symbol"));
}
