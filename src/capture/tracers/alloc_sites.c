#include "capture/tracers/alloc_sites.h"

#include <elf.h>

#include "arch/instruction.h"
#include "base/numbers.h"
#include "capture/tracers/alloc.h"
#include "elf/symbols.h"
#include "rows/cfi/cfi.h"
#include "symbols/plt.h"

enum {
	MOST_INSTRUCTIONS = 1 << 14 /* Of one function, with all that it jumps to. */
};

static bool skip_prefix(const char **name, const char *prefix)
{
	size_t length = strlen(prefix);

	if (strncmp(*name, prefix, length) != 0)
		return false;
	*name += length;
	return true;
}

/* Any other parameters make a placement form, which neither allocates nor frees. */
static bool has_standard_parameters(const char *rest)
{
	skip_prefix(&rest, "St11align_val_t");
	skip_prefix(&rest, "RKSt9nothrow_t");
	skip_prefix(&rest, "12__hot_cold_t");
	return !*rest;
}

static enum alloc_shape shape_of_operator(const char *name)
{
	if (skip_prefix(&name, "_Znwm") || skip_prefix(&name, "_Znam"))
		return has_standard_parameters(name) ? SHAPE_NEW : SHAPE_NONE;
	if (!skip_prefix(&name, "_ZdlPv") && !skip_prefix(&name, "_ZdaPv"))
		return SHAPE_NONE;
	skip_prefix(&name, "m");
	return has_standard_parameters(name) ? SHAPE_FREE : SHAPE_NONE;
}

static enum alloc_shape shape_of(const char *name)
{
	static const char *const prefixes[] = { "je_", "_rjem_", "tc_", "__libc_" };
	static const struct {
		const char *name;
		enum alloc_shape shape;
	} functions[] = {
		{ "malloc", SHAPE_MALLOC },
		{ "valloc", SHAPE_MALLOC },
		{ "pvalloc", SHAPE_MALLOC },
		{ "mallocx", SHAPE_MALLOC },
		{ "malloc_skip_new_handler", SHAPE_MALLOC },
		{ "calloc", SHAPE_CALLOC },
		{ "memalign", SHAPE_MEMALIGN },
		{ "aligned_alloc", SHAPE_MEMALIGN },
		{ "posix_memalign", SHAPE_POSIX_MEMALIGN },
		{ "realloc", SHAPE_REALLOC },
		{ "rallocx", SHAPE_REALLOC },
		{ "reallocarray", SHAPE_REALLOCARRAY },
		{ "xallocx", SHAPE_XALLOCX },
		{ "mmap", SHAPE_MMAP },
		{ "mmap64", SHAPE_MMAP },
		{ "mremap", SHAPE_MREMAP },
		{ "munmap", SHAPE_MUNMAP },
		{ "free", SHAPE_FREE },
		{ "cfree", SHAPE_FREE },
		{ "free_sized", SHAPE_FREE },
		{ "free_aligned_sized", SHAPE_FREE },
		{ "dallocx", SHAPE_FREE },
		{ "sdallocx", SHAPE_FREE },
		{ "__cxa_throw", SHAPE_THROW },
	};

	if (!strncmp(name, "_Z", 2))
		return shape_of_operator(name);
	if (skip_prefix(&name, "tc_new") || skip_prefix(&name, "tc_delete")) {
		enum alloc_shape shape = name[-1] == 'w' ? SHAPE_NEW : SHAPE_FREE;

		skip_prefix(&name, "array");
		skip_prefix(&name, "_sized");
		skip_prefix(&name, "_aligned");
		skip_prefix(&name, "_nothrow");
		return *name ? SHAPE_NONE : shape;
	}
	for (size_t i = 0; i < ARRAY_COUNT(prefixes); i++)
		if (skip_prefix(&name, prefixes[i]))
			break;
	for (size_t i = 0; i < ARRAY_COUNT(functions); i++)
		if (!strcmp(name, functions[i].name))
			return functions[i].shape;
	return SHAPE_NONE;
}

/* One file, as its sites are picked. */
struct search {
	struct alloc_picking *picking;
	const struct elf_file *elf;
	struct uprobe_site_list *list;
	struct elf_symbols symbols;
	struct map shapes; /* By address. */
	struct elf_dynamic dynamic;
	struct plt plt;
	struct function_ranges functions; /* Read when first needed. */
	bool has_read_functions;
};

static void search_deinit(struct search *search)
{
	elf_symbols_deinit(&search->symbols);
	map_deinit(&search->shapes);
	plt_deinit(&search->plt);
	function_ranges_deinit(&search->functions);
}

static struct error *find_functions(struct search *search, const struct debug_search *debug_search)
{
	TRY(elf_dynamic_read(search->elf, &search->dynamic));
	TRY(elf_symbols_add_dynsym(&search->symbols, search->elf));
	TRY(elf_symbols_add_symtab(&search->symbols, search->elf));
	/* A library exports its allocator, but a program need not. */
	if (!search->dynamic.soname && !elf_find_section(search->elf, ".symtab")) {
		AUTO_PTR(elf_file) debug = debug_file_find(search->elf, debug_search);

		if (debug)
			TRY(elf_symbols_add_symtab(&search->symbols, debug));
	}
	VECTOR_EACH(symbol, &search->symbols.list) {
		enum alloc_shape shape = symbol->type == STT_FUNC ? shape_of(symbol->name) : 0;
		struct map_entry *entry;

		if (!shape)
			continue;
		TRY(map_enter(&search->shapes, symbol->address, &entry));
		if (entry->number != SHAPE_NEW)
			entry->number = shape;
	}
	return NULL;
}

static struct error *add_site(struct search *search, const struct bpf_program *program,
			      uint64_t address, uint64_t cookie)
{
	struct uprobe_site site = { program, .cookie = cookie,
				    .is_return = program == search->picking->on_return };

	if (!uprobe_offset_of(search->elf, address, &site.offset))
		return NULL;
	return VECTOR_PUSH(&search->list->sites, site);
}

static bool decode(const struct search *search, uint64_t address, struct instruction *instruction)
{
	AUTO(elf_data) code = { 0 };
	struct error *error = elf_read_address(search->elf, address, LONGEST_INSTRUCTION, &code);
	bool is_read = !error;

	error_destroy(error);
	return is_read &&
	       instruction_decode(search->elf->arch, elf_data_bytes(&code), address, instruction);
}

/*
 * Looks through the PLT. `*shape` is that of the function at `*address`, which becomes 0 if the
 * function is in another file.
 */
static struct error *resolve_jump(struct search *search, uint64_t *address, enum alloc_shape *shape)
{
	const struct map_entry *known = map_find(&search->shapes, *address);
	struct plt_target target;

	*shape = known ? (enum alloc_shape)known->number : SHAPE_NONE;
	if (!plt_holds(&search->plt, *address))
		return NULL;
	TRY(plt_find(&search->plt, *address, &target));
	*address = 0;
	if (!target.name)
		return NULL;
	*shape = shape_of(target.name);
	VECTOR_EACH(symbol, &search->symbols.list)
		if (symbol->type == STT_FUNC && !strcmp(symbol->name, target.name))
			*address = symbol->address;
	return NULL;
}

/* Where the function that holds `address` ends, or 0. A call that never returns may be its last. */
static uint64_t end_of_function(const struct search *search, uint64_t address)
{
	size_t count = VECTOR_UPPER_BOUND(&search->functions.ranges, start, address);

	if (count && address < search->functions.ranges.items[count - 1].end)
		return search->functions.ranges.items[count - 1].end;
	count = VECTOR_UPPER_BOUND(&search->symbols.list, address, address);
	if (!count)
		return 0;
	return search->symbols.list.items[count - 1].address +
	       search->symbols.list.items[count - 1].size;
}

/*
 * Probes each return instruction that `entry` leads to. Where it jumps to another allocating
 * function, that one's probes serve. `*is_followed` says whether there is any such way out.
 */
static struct error *add_exits(struct search *search, uint64_t entry, bool *is_followed)
{
	AUTO_VECTOR VECTOR(uint64_t) pending = { 0 };
	AUTO(map) seen = { 0 };

	if (!search->has_read_functions)
		TRY(cfi_read_functions(search->elf, &search->functions));
	search->has_read_functions = true;
	TRY(VECTOR_PUSH(&pending, entry));
	while (pending.count && seen.count < MOST_INSTRUCTIONS) {
		uint64_t address = pending.items[--pending.count];
		struct instruction at;
		enum alloc_shape shape;

		if (map_find(&seen, address) || !decode(search, address, &at))
			continue;
		TRY(map_put(&seen, address, NULL));
		if (at.flow == FLOW_RETURN) {
			TRY(add_site(search, search->picking->on_return_instruction, address, 0));
			*is_followed = true;
		} else if ((at.flow == FLOW_JUMP || at.flow == FLOW_BRANCH) && !at.is_indirect) {
			TRY(resolve_jump(search, &at.target, &shape));
			if (shape)
				*is_followed |= at.target != entry;
			else if (at.target)
				TRY(VECTOR_PUSH(&pending, at.target));
		} else if (at.flow == FLOW_JUMP) {
			/* Through the GOT, as -fno-plt has it. */
			*is_followed |= at.data != 0;
		}
		if (instruction_falls_through(&at) &&
		    instruction_end(&at) < end_of_function(search, address))
			TRY(VECTOR_PUSH(&pending, instruction_end(&at)));
	}
	return NULL;
}

/* Most forms of delete only jump to free, and each probe costs a trap. */
static struct error *add_free(struct search *search, uint64_t address)
{
	enum alloc_shape next = SHAPE_NONE;
	struct instruction at;
	bool is_decoded = decode(search, address, &at);

	/* Such as endbr64. */
	if (is_decoded && at.flow == FLOW_NEXT && !at.clobbers && !at.effect_count)
		is_decoded = decode(search, instruction_end(&at), &at);
	if (is_decoded && at.flow == FLOW_JUMP && !at.is_indirect)
		TRY(resolve_jump(search, &at.target, &next));
	if (next == SHAPE_FREE)
		return NULL;
	return add_site(search, search->picking->on_release, address, SHAPE_FREE);
}

static struct error *add_function(struct search *search, uint64_t address, enum alloc_shape shape)
{
	struct alloc_picking *picking = search->picking;
	bool is_followed = false;

	if (shape == SHAPE_FREE)
		return picking->finds_leaks ? add_free(search, address) : NULL;
	if (shape == SHAPE_MUNMAP || shape == SHAPE_THROW)
		return add_site(search, picking->on_release, address, shape);
	picking->has_found_malloc |= shape == SHAPE_MALLOC;
	/* A uretprobe replaces the return address, which is fatal to an exception, and to Go. */
	if (shape != SHAPE_NEW && !elf_find_section(search->elf, ".go.buildinfo")) {
		TRY(add_site(search, picking->on_return, address, 0));
		return add_site(search, picking->on_call, address, shape);
	}
	TRY(add_exits(search, address, &is_followed));
	if (!is_followed)
		return NULL;
	return add_site(search, picking->on_call, address, shape | ALLOC_KEEPS_RETURN_ADDRESS);
}

struct error *alloc_pick_sites(struct alloc_picking *picking, const struct uprobe_file *file,
			       struct uprobe_site_list *list)
{
	AUTO(search) search = { picking, file->elf, list, .plt.elf = file->elf };

	search.plt.dynamic = &search.dynamic;
	TRY(find_functions(&search, file->search));
	/* In a process that is running, a block must not be seen before its free could be. */
	MAP_EACH(entry, &search.shapes)
		if (entry->number >= SHAPE_MUNMAP)
			TRY(add_function(&search, entry->key, (enum alloc_shape)entry->number));
	MAP_EACH(entry, &search.shapes)
		if (entry->number < SHAPE_MUNMAP)
			TRY(add_function(&search, entry->key, (enum alloc_shape)entry->number));
	return NULL;
}
