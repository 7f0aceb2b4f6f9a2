#include "attach/movable.h"

#include "base/numbers.h"

#ifndef SHT_RELR
#define SHT_RELR 19
#endif

struct search {
	const struct elf_file *elf;
	const struct headers *headers;
	VECTOR(size_t) candidates; /* Section numbers. */
	uint64_t low, high;	   /* They all lie between these addresses. */
	bool *pinned;
};

int64_t movable_tag(const Elf64_Shdr *section)
{
	if (!(section->sh_flags & SHF_ALLOC))
		return DT_NULL;
	switch (section->sh_type) {
	case SHT_HASH:
		return DT_HASH;
	case SHT_GNU_HASH:
		return DT_GNU_HASH;
	case SHT_DYNSYM:
		return DT_SYMTAB;
	case SHT_STRTAB:
		return DT_STRTAB;
	case SHT_GNU_versym:
		return DT_VERSYM;
	case SHT_GNU_verdef:
		return DT_VERDEF;
	case SHT_GNU_verneed:
		return DT_VERNEED;
	default:
		return DT_NULL;
	}
}

bool movable_kind(const struct headers *headers, const Elf64_Shdr *section)
{
	/* Other notes may hold an offset from themselves, as Crashpad's does. */
	static const char *const names[] = {
		".interp",	    ".note.ABI-tag",	  ".note.android.ident",
		".note.dlopen",	    ".note.gnu.build-id", ".note.gnu.property",
		".note.go.buildid", ".note.package",
	};

	if ((section->sh_flags & (SHF_ALLOC | SHF_WRITE | SHF_EXECINSTR)) != SHF_ALLOC ||
	    !section_file_size(section))
		return false;
	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		if (!strcmp(headers_name(headers, section), names[i]))
			return true;
	return movable_tag(section) != DT_NULL && headers_segment(headers, PT_DYNAMIC);
}

static void pin_address(const struct search *search, uint64_t address)
{
	if (address < search->low || address >= search->high)
		return;
	VECTOR_EACH(index, &search->candidates) {
		const Elf64_Shdr *section = &search->headers->sections.items[*index];

		if (address - section->sh_addr < section->sh_size)
			search->pinned[*index] = true;
	}
}

/* Labels that no code uses: the one on the C library's ABI note, and aarch64's mapping symbols. */
static bool is_mere_label(const Elf64_Sym *symbol, const struct elf_data *names)
{
	const char *name =
		symbol->st_name < names->size ? (const char *)names->data + symbol->st_name : "";

	return ELF64_ST_TYPE(symbol->st_info) == STT_SECTION ||
	       (ELF64_ST_BIND(symbol->st_info) == STB_LOCAL &&
		(!strcmp(name, "__abi_tag") || name[0] == '$'));
}

static struct error *search_symbols(const struct search *search, const Elf64_Shdr *table,
				    const struct elf_data *data)
{
	const struct headers *headers = search->headers;
	const Elf64_Sym *symbols = (const Elf64_Sym *)data->data;
	AUTO(elf_data) names = { 0 };

	for (size_t i = 0; i < data->size / sizeof *symbols; i++) {
		const Elf64_Sym *symbol = &symbols[i];
		const Elf64_Shdr *section;

		if (symbol->st_value < search->low || symbol->st_value > search->high ||
		    symbol->st_shndx >= headers->sections.count)
			continue;
		/* The linker counts __ehdr_start to the first section, which it is not in. */
		section = &headers->sections.items[symbol->st_shndx];
		if (symbol->st_value - section->sh_addr > section->sh_size)
			continue;
		if (table->sh_type == SHT_SYMTAB && !names.data &&
		    table->sh_link < headers->sections.count)
			TRY(elf_read_section(search->elf,
					     &search->elf->sections.items[table->sh_link], &names));
		if (table->sh_type == SHT_DYNSYM || !is_mere_label(symbol, &names))
			search->pinned[symbol->st_shndx] = true;
	}
	return NULL;
}

static void search_relocations(const struct search *search, const struct elf_data *data)
{
	const Elf64_Rela *relocations = (const Elf64_Rela *)data->data;

	for (size_t i = 0; i < data->size / sizeof *relocations; i++) {
		const Elf64_Rela *relocation = &relocations[i];
		uint64_t type = ELF64_R_TYPE(relocation->r_info);

		pin_address(search, relocation->r_offset);
		if (type == R_X86_64_RELATIVE || type == R_AARCH64_RELATIVE)
			pin_address(search, (uint64_t)relocation->r_addend);
	}
}

/* A packed relocation's target is the word at its place. `segment` keeps the last one read. */
static struct error *search_place(const struct search *search, uint64_t place,
				  struct elf_data *segment)
{
	uint64_t target;

	pin_address(search, place);
	if (place - segment->address >= segment->size) {
		const struct elf_segment *load = elf_segment_at(search->elf, place);

		if (!load)
			return NULL;
		elf_data_deinit(segment);
		TRY(elf_read_address(search->elf, load->address, load->file_size, segment));
	}
	if (place - segment->address + sizeof target <= segment->size) {
		memcpy(&target, segment->data + (place - segment->address), sizeof target);
		pin_address(search, target);
	}
	return NULL;
}

/* An even word is a place. An odd one is a bitmap of the 63 places that come next. */
static struct error *search_packed(const struct search *search, const struct elf_data *data)
{
	struct reader words = reader_of(elf_data_bytes(data), ".relr.dyn");
	AUTO(elf_data) segment = { 0 };
	uint64_t next = 0;

	while (!reader_done(&words)) {
		uint64_t word = reader_u64(&words);

		if (!(word & 1)) {
			TRY(search_place(search, word, &segment));
			next = word + sizeof word;
			continue;
		}
		for (unsigned bit = 1; bit < 64; bit++, next += sizeof word)
			if (word >> bit & 1)
				TRY(search_place(search, next, &segment));
	}
	return NULL;
}

static struct error *search_section(const struct search *search, const Elf64_Shdr *section)
{
	bool has_symbols = section->sh_type == SHT_SYMTAB || section->sh_type == SHT_DYNSYM;
	bool has_relocations = (section->sh_flags & SHF_ALLOC) &&
			       (section->sh_type == SHT_RELA || section->sh_type == SHT_RELR);
	AUTO(elf_data) data = { 0 };

	if (!section->sh_size || (!has_symbols && !has_relocations))
		return NULL;
	TRY(elf_read_range(search->elf, section->sh_offset, section->sh_size, &data));
	if (has_symbols)
		return search_symbols(search, section, &data);
	if (section->sh_type == SHT_RELR)
		return search_packed(search, &data);
	search_relocations(search, &data);
	return NULL;
}

static struct error *search_all(struct search *search)
{
	const struct headers *headers = search->headers;

	for (size_t i = 0; i < headers->sections.count; i++) {
		const Elf64_Shdr *section = &headers->sections.items[i];

		if (!movable_kind(headers, section))
			continue;
		TRY(VECTOR_PUSH(&search->candidates, i));
		search->low = MIN(search->low, section->sh_addr);
		search->high = MAX(search->high, section->sh_addr + section->sh_size);
	}
	VECTOR_EACH(section, &headers->sections)
		TRY(search_section(search, section));
	return NULL;
}

struct error *movable_find_pins(const struct elf_file *elf, const struct headers *headers,
				bool *pinned)
{
	struct search search = { .elf = elf, .headers = headers, .low = UINT64_MAX };
	struct error *error;

	search.pinned = pinned;
	error = search_all(&search);
	VECTOR_DEINIT(&search.candidates);
	return error;
}
