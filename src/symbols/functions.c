#include "symbols/functions.h"

#include <elf.h>

#include "base/numbers.h"
#include "elf/symbols.h"
#include "rows/cfi/cfi.h"
#include "symbols/alias.h"
#include "symbols/mini_debug.h"
#include "symbols/plt.h"
#include "symbols/stub.h"

enum {
	/* More than the entry code of any C library or loader. */
	ENTRY_STUB_SIZE_MAX = 256,
	JUMP_STUB_SIZE_MAX = 16,
};

struct function_index {
	const struct elf_file *elf;
	struct elf_file *debug;
	struct warnings warnings;
	struct elf_dynamic dynamic;
	struct elf_symbols symbols; /* Only those that name code. */
	uint64_t *reach; /* For each symbol, the highest end among it and those before. */
	struct function_ranges fdes;
	const struct function_ranges *derived; /* May be NULL. */
	bool has_read_fdes, has_damaged_plt;
	struct plt plt;
};

void function_index_destroy(struct function_index *index)
{
	if (!index)
		return;
	plt_deinit(&index->plt);
	function_ranges_deinit(&index->fdes);
	free(index->reach);
	elf_symbols_deinit(&index->symbols);
	elf_file_destroy(index->debug);
	free(index);
}

static void warn_about(const struct function_index *index, const struct elf_file *elf,
		       struct error *error)
{
	/* Errors from reading a file name it already. */
	if (error && strncmp(error->message, elf->name, strlen(elf->name)) != 0)
		error = error_prefix(error, "%s", elf->name);
	warn_of(&index->warnings, error_prefix(error, "some names are missing"));
}

/* The FDE that holds `address`; or else the gap between two FDEs that does, and false. */
static bool find_fde(struct function_index *index, uint64_t address, struct function_range *range)
{
	const struct function_range *ranges;
	size_t next;

	/* Whoever reads the rows warns of damage to them. */
	if (!index->has_read_fdes) {
		index->has_read_fdes = true;
		error_destroy(cfi_read_functions(index->elf, &index->fdes));
		if (!index->fdes.ranges.count && index->debug)
			error_destroy(cfi_read_functions(index->debug, &index->fdes));
	}
	ranges = index->fdes.ranges.items;
	next = VECTOR_UPPER_BOUND(&index->fdes.ranges, start, address);
	if (next && address < ranges[next - 1].end) {
		*range = ranges[next - 1];
		return true;
	}
	range->start = next ? ranges[next - 1].end : 0;
	range->end = next < index->fdes.ranges.count ? ranges[next].start : UINT64_MAX;
	return false;
}

void function_index_set_derived(struct function_index *index, const struct function_ranges *derived)
{
	index->derived = derived;
}

const struct elf_file *function_index_debug_file(const struct function_index *index)
{
	return index->debug;
}

/* NULL if no function that was found in the machine code holds `address`. */
static const struct function_range *find_derived(const struct function_index *index,
						 uint64_t address)
{
	size_t next =
		index->derived ? VECTOR_UPPER_BOUND(&index->derived->ranges, start, address) : 0;
	const struct function_range *range = next ? &index->derived->ranges.items[next - 1] : NULL;

	return range && address < range->end ? range : NULL;
}

static bool find_bounds(struct function_index *index, uint64_t address,
			struct function_range *range)
{
	const struct function_range *derived;

	if (find_fde(index, address, range))
		return true;
	derived = find_derived(index, address);
	if (derived)
		*range = *derived;
	return derived;
}

/* The end of the section that holds `address`, or failing that of its segment. */
static uint64_t section_end(const struct elf_file *elf, uint64_t address)
{
	const struct elf_segment *segment = elf_segment_at(elf, address);

	VECTOR_EACH(section, &elf->sections)
		if ((section->flags & SHF_EXECINSTR) && address - section->address < section->size)
			return section->address + section->size;
	return segment ? segment->address + segment->file_size : address;
}

/* Where code of unknown size that begins at `start` must end. */
static uint64_t open_end(struct function_index *index, uint64_t start)
{
	size_t next = VECTOR_UPPER_BOUND(&index->symbols.list, address, start);
	const struct function_range *derived = find_derived(index, start);
	uint64_t end = derived ? derived->end : section_end(index->elf, start);
	struct function_range range;

	find_fde(index, start, &range);
	if (next < index->symbols.list.count)
		end = MIN(end, index->symbols.list.items[next].address);
	return MIN(end, range.end);
}

/* Among the symbols whose size takes in `address`, the best of those that start last. */
static const struct elf_symbol *find_sized(const struct function_index *index, uint64_t address)
{
	size_t i = VECTOR_UPPER_BOUND(&index->symbols.list, address, address);
	const struct elf_symbol *best = NULL;

	while (i-- && index->reach[i] > address) {
		const struct elf_symbol *symbol = &index->symbols.list.items[i];

		if (best && symbol->address != best->address)
			break;
		if (address - symbol->address < symbol->size &&
		    (!best || symbol->size < best->size ||
		     (symbol->size == best->size && alias_is_better(symbol, best))))
			best = symbol;
	}
	return best;
}

/* The best of the nearest symbols before `address`, if none has a size and they extend that far. */
static const struct elf_symbol *find_unsized(struct function_index *index, uint64_t address)
{
	size_t i = VECTOR_UPPER_BOUND(&index->symbols.list, address, address);
	const struct elf_symbol *best = NULL;

	while (i--) {
		const struct elf_symbol *symbol = &index->symbols.list.items[i];

		if (best && symbol->address != best->address)
			break;
		if (symbol->size)
			return NULL;
		if (!best || alias_is_better(symbol, best))
			best = symbol;
	}
	return best && address < open_end(index, best->address) ? best : NULL;
}

static const struct elf_symbol *find_symbol(struct function_index *index, uint64_t address)
{
	const struct elf_symbol *symbol = find_sized(index, address);

	return symbol ? symbol : find_unsized(index, address);
}

static bool names_code(const struct elf_symbol *symbol)
{
	const char *name = symbol->name;

	if (!symbol->is_code || symbol->type != STT_NOTYPE || symbol->size)
		return symbol->is_code;
	/* arm64's mapping symbols, local labels, annobin's notes and the bounds of sections. */
	return name[0] != '$' && name[0] != '.' && strncmp(name, "__start_", 8) != 0 &&
	       strncmp(name, "__stop_", 7) != 0;
}

/* Makes the sorted symbols ready for searches. */
static struct error *index_symbols(struct function_index *index)
{
	uint64_t reach = 0;
	size_t kept = 0;

	free(index->reach);
	index->reach = calloc(index->symbols.list.count + 1, sizeof(*index->reach));
	if (!index->reach)
		return error_no_memory();
	VECTOR_EACH(symbol, &index->symbols.list) {
		if (!names_code(symbol))
			continue;
		reach = MAX(reach, symbol->address + symbol->size);
		index->reach[kept] = reach;
		index->symbols.list.items[kept++] = *symbol;
	}
	index->symbols.list.count = kept;
	return NULL;
}

static bool is_vdso(const struct function_index *index)
{
	AUTO(elf_data) soname = { 0 };
	struct error *error;

	if (!index->dynamic.soname || index->dynamic.needs_libraries)
		return false;
	error = elf_dynamic_name(index->elf, &index->dynamic, index->dynamic.soname, &soname);
	if (!error)
		return !strcmp((const char *)soname.data, "linux-vdso.so.1");
	error_destroy(error);
	return false;
}

/*
 * The vdso is stripped, and in many kernels its exports only jump to the functions that do the
 * work. These get the names of the exports.
 */
static struct error *name_jump_targets(struct function_index *index)
{
	AUTO_VECTOR VECTOR(struct elf_symbol) targets = { 0 };

	VECTOR_EACH(symbol, &index->symbols.list) {
		struct elf_symbol target = *symbol;
		AUTO(elf_data) code = { 0 };
		struct function_range fde;

		if (!symbol->size || symbol->size > JUMP_STUB_SIZE_MAX)
			continue;
		warn_about(index, index->elf,
			   elf_read_address(index->elf, symbol->address, symbol->size, &code));
		if (!stub_decode_jump(index->elf->arch, elf_data_bytes(&code), symbol->address,
				      &target.address) ||
		    find_symbol(index, target.address) || !find_fde(index, target.address, &fde) ||
		    fde.start != target.address)
			continue;
		target.size = fde.end - fde.start;
		TRY(VECTOR_PUSH(&targets, target));
	}
	VECTOR_EACH(target, &targets)
		TRY(VECTOR_PUSH(&index->symbols.list, *target));
	TRY(elf_symbols_sort(&index->symbols));
	return index_symbols(index);
}

struct error *function_index_create(const struct elf_file *elf, const struct debug_search *search,
				    const struct warnings *warnings, struct function_index **result)
{
	AUTO_PTR(function_index) index = calloc(1, sizeof(*index));

	if (!index)
		return error_no_memory();
	index->elf = elf;
	if (warnings)
		index->warnings = *warnings;
	index->plt = (struct plt){ .elf = elf, .dynamic = &index->dynamic };
	index->debug = debug_file_find_and_warn(elf, search, warnings);

	/* A .symtab can have been stripped in part, so no table makes another needless. */
	warn_about(index, elf, elf_symbols_add_dynsym(&index->symbols, elf));
	warn_about(index, elf, elf_symbols_add_symtab(&index->symbols, elf));
	if (index->debug)
		warn_about(index, index->debug,
			   elf_symbols_add_symtab(&index->symbols, index->debug));
	warn_about(index, elf, mini_debug_add_symbols(&index->symbols, elf));
	error_destroy(elf_dynamic_read(elf, &index->dynamic));
	TRY(index_symbols(index));
	if (is_vdso(index))
		TRY(name_jump_targets(index));
	*result = TAKE(index);
	return NULL;
}

/* Old linkers give a library the start of its .text as an entry point, which means nothing. */
static bool has_real_entry(const struct function_index *index)
{
	const struct elf_file *elf = index->elf;
	const struct elf_section *text = elf_find_section(elf, ".text");

	if (elf->type == ET_EXEC || index->dynamic.is_pie ||
	    (elf_find_segment(elf, PT_INTERP) && !index->dynamic.soname))
		return true;
	/* The dynamic loader. */
	return elf->entry && !index->dynamic.needs_libraries &&
	       !(text && text->address == elf->entry);
}

static bool is_entry_code(struct function_index *index, uint64_t address)
{
	uint64_t entry = index->elf->entry, end;

	if (address - entry >= ENTRY_STUB_SIZE_MAX || !has_real_entry(index) ||
	    find_symbol(index, entry))
		return false;
	/* With no bound close by, there is no telling where the next function starts. */
	end = open_end(index, entry);
	return address < end && end - entry <= ENTRY_STUB_SIZE_MAX;
}

static bool find_plt_stub(struct function_index *index, uint64_t address,
			  struct found_function *found)
{
	struct plt_target target = { 0 };
	const struct elf_symbol *indirect;

	if (!index->has_damaged_plt) {
		struct error *error = plt_find(&index->plt, address, &target);

		index->has_damaged_plt = error;
		warn_about(index, index->elf, error);
	}
	indirect = target.resolver ? find_symbol(index, target.resolver) : NULL;
	found->symbol =
		indirect && indirect->address == target.resolver ? indirect->name : target.name;
	found->is_plt_stub = found->symbol;
	return found->is_plt_stub;
}

struct found_function function_index_find(struct function_index *index, uint64_t address)
{
	struct found_function found = { .start = address };
	const struct elf_symbol *symbol;
	struct function_range bounds;

	/* Before the symbols, because mold makes its own for stubs, such as "puts$plt". */
	if (plt_holds(&index->plt, address) && find_plt_stub(index, address, &found))
		return found;
	symbol = find_symbol(index, address);
	if (!symbol && !index->elf->sections.count && find_plt_stub(index, address, &found))
		return found;
	if (!symbol && find_bounds(index, address, &bounds)) {
		found.start = bounds.start;
		/* A signal trampoline's rows start a byte early, for those who look up PC - 1. */
		if (address == bounds.start && address + 1 < bounds.end)
			symbol = find_symbol(index, address + 1);
	}
	if (symbol)
		found.symbol = symbol->name;
	else if (is_entry_code(index, address))
		found.symbol = "_start";
	return found;
}
