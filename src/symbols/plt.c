#include "symbols/plt.h"

#include <elf.h>

#include "base/numbers.h"
#include "symbols/stub.h"

void plt_deinit(struct plt *plt)
{
	VECTOR_DEINIT(&plt->relocations);
	map_deinit(&plt->by_slot);
	elf_data_deinit(&plt->name);
}

static const struct elf_section *plt_section_at(const struct elf_file *elf, uint64_t address)
{
	VECTOR_EACH(section, &elf->sections)
		if ((section->flags & SHF_EXECINSTR) &&
		    address - section->address < section->size &&
		    (!strncmp(section->name, ".plt", 4) || !strcmp(section->name, ".iplt")))
			return section;
	return NULL;
}

bool plt_holds(const struct plt *plt, uint64_t address)
{
	return plt_section_at(plt->elf, address);
}

static struct error *add_relocations(struct plt *plt, uint64_t address, uint64_t size, bool is_own)
{
	AUTO(elf_data) data = { 0 };
	struct reader reader;

	if (!address || !size)
		return NULL;
	TRY(elf_read_address(plt->elf, address, size, &data));
	reader = reader_of(elf_data_bytes(&data), "relocations");
	while (reader_left(&reader) >= sizeof(Elf64_Rela)) {
		struct plt_relocation relocation = { .slot = reader_u64(&reader) };
		uint64_t info = reader_u64(&reader), addend = reader_u64(&reader);
		uint64_t type = ELF64_R_TYPE(info);
		struct map_entry *entry;

		if (type == R_X86_64_IRELATIVE || type == R_AARCH64_IRELATIVE)
			relocation.resolver = addend;
		else if (is_own || type == R_X86_64_GLOB_DAT || type == R_AARCH64_GLOB_DAT)
			relocation.symbol = (uint32_t)ELF64_R_SYM(info);
		else
			continue;
		TRY(VECTOR_PUSH(&plt->relocations, relocation));
		TRY(map_enter(&plt->by_slot, relocation.slot, &entry));
		entry->number = plt->relocations.count - 1;
	}
	return NULL;
}

/* Those that .plt.got and the PLT of a static program use. */
static struct error *add_other_relocations(struct plt *plt)
{
	const struct elf_dynamic *dynamic = plt->dynamic;
	uint64_t relative_size =
		MIN(dynamic->relative_count * sizeof(Elf64_Rela), dynamic->relocations_size);

	if (dynamic->relocations)
		return add_relocations(plt, dynamic->relocations + relative_size,
				       dynamic->relocations_size - relative_size, false);
	VECTOR_EACH(section, &plt->elf->sections)
		if (section->type == SHT_RELA && (section->flags & SHF_ALLOC) && section->size)
			return add_relocations(plt, section->address, section->size, false);
	return NULL;
}

static struct error *find_relocation(struct plt *plt, const struct plt_stub *stub, bool in_section,
				     struct plt_relocation *relocation)
{
	const struct map_entry *entry;

	if (!plt->has_read_own) {
		plt->has_read_own = true;
		TRY(add_relocations(plt, plt->dynamic->plt_relocations,
				    plt->dynamic->plt_relocations_size, true));
		plt->own_count = plt->relocations.count;
	}
	if (!stub->slot) {
		if (stub->relocation < plt->own_count)
			*relocation = plt->relocations.items[stub->relocation];
		return NULL;
	}
	/* Outside a known PLT, a jump through another slot may be a function's own tail call. */
	if (in_section && !plt->has_read_others && !map_find(&plt->by_slot, stub->slot)) {
		plt->has_read_others = true;
		TRY(add_other_relocations(plt));
	}
	entry = map_find(&plt->by_slot, stub->slot);
	if (entry)
		*relocation = plt->relocations.items[entry->number];
	return NULL;
}

static struct error *read_name(struct plt *plt, uint32_t symbol, const char **name)
{
	AUTO(elf_data) entry = { 0 };
	struct reader reader;

	TRY(elf_read_address(plt->elf, plt->dynamic->symbols + symbol * sizeof(Elf64_Sym),
			     sizeof(Elf64_Sym), &entry));
	reader = reader_of(elf_data_bytes(&entry), ".dynsym");
	elf_data_deinit(&plt->name);
	plt->name = (struct elf_data){ 0 };
	TRY(elf_dynamic_name(plt->elf, plt->dynamic, reader_u32(&reader), &plt->name));
	if (plt->name.data[0])
		*name = (const char *)plt->name.data;
	return NULL;
}

struct error *plt_find(struct plt *plt, uint64_t address, struct plt_target *target)
{
	const struct elf_section *section = plt_section_at(plt->elf, address);
	struct plt_relocation relocation = { 0 };

	*target = (struct plt_target){ 0 };
	if (!section && plt->elf->sections.count)
		return NULL;
	/* From the earliest place at which a stub that holds the address could start. */
	for (uint64_t back = PLT_STUB_SIZE_MAX; back; back -= PLT_STUB_ALIGNMENT) {
		uint64_t start =
			align_down(address, PLT_STUB_ALIGNMENT) + PLT_STUB_ALIGNMENT - back;
		AUTO(elf_data) code = { 0 };
		struct plt_stub stub;

		if (!elf_segment_at(plt->elf, start) || (section && start < section->address))
			continue;
		TRY(elf_read_address(plt->elf, start, PLT_STUB_SIZE_MAX, &code));
		if (!stub_decode_plt(plt->elf->arch, elf_data_bytes(&code), start, &stub) ||
		    address - start >= stub.size)
			continue;
		TRY(find_relocation(plt, &stub, section, &relocation));
		if (relocation.symbol)
			return read_name(plt, relocation.symbol, &target->name);
		target->resolver = relocation.resolver;
		if (target->resolver)
			break;
	}
	return NULL;
}
