#include "elf/symbols.h"

#include <elf.h>
#include <errno.h>

#include "elf/dynamic.h"

enum {
	SYMBOLS_MAX = 1 << 24,
	NAME_SIZE_MAX = 1 << 20,
	VERSION_HIDDEN = 0x8000,
	RADIX_BITS = 11,
	RADIX = 1 << RADIX_BITS,
};

/* One table, as it is in the file. */
struct raw_table {
	const char *title;
	struct elf_data entries, names, versions;
	bool has_versions_in_names;
};

static void raw_table_deinit(struct raw_table *table)
{
	elf_data_deinit(&table->entries);
	elf_data_deinit(&table->names);
	elf_data_deinit(&table->versions);
}

void elf_symbols_deinit(struct elf_symbols *symbols)
{
	VECTOR_EACH(block, &symbols->name_blocks)
		free(*block);
	VECTOR_DEINIT(&symbols->name_blocks);
	VECTOR_DEINIT(&symbols->list);
}

/* A radix sort: with qsort(), sorting would be most of the time that a large library takes. */
struct error *elf_symbols_sort(struct elf_symbols *symbols)
{
	size_t count = symbols->list.count;
	AUTO_FREE struct elf_symbol *spare = NULL;
	struct elf_symbol *list = symbols->list.items;
	uint64_t varying = 0;
	bool sorted = true;

	for (size_t i = 1; i < count; i++) {
		varying |= list[i].address ^ list[0].address;
		sorted &= list[i - 1].address <= list[i].address;
	}
	if (sorted)
		return NULL;
	spare = calloc(count, sizeof(*spare));
	if (!spare) {
		symbols->list.count = 0;
		return error_no_memory();
	}
	for (unsigned shift = 0; shift < 64 && varying >> shift; shift += RADIX_BITS) {
		struct elf_symbol *from = list;
		size_t places[RADIX + 1] = { 0 };

		for (size_t i = 0; i < count; i++)
			places[(from[i].address >> shift) % RADIX + 1]++;
		for (size_t digit = 1; digit < RADIX; digit++)
			places[digit] += places[digit - 1];
		for (size_t i = 0; i < count; i++)
			spare[places[(from[i].address >> shift) % RADIX]++] = from[i];
		list = spare;
		spare = from;
	}
	symbols->list.items = list;
	symbols->list.capacity = count;
	return NULL;
}

static size_t entry_size(const struct elf_file *elf)
{
	return elf->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

static Elf64_Sym read_entry(const struct elf_file *elf, struct reader *reader)
{
	Elf64_Sym entry = { .st_name = reader_u32(reader) };

	if (!elf->is_64_bit) {
		entry.st_value = reader_u32(reader);
		entry.st_size = reader_u32(reader);
	}
	entry.st_info = reader_u8(reader);
	entry.st_other = reader_u8(reader);
	entry.st_shndx = reader_u16(reader);
	if (elf->is_64_bit) {
		entry.st_value = reader_u64(reader);
		entry.st_size = reader_u64(reader);
	}
	return entry;
}

static bool has_address(const Elf64_Sym *entry)
{
	unsigned type = ELF64_ST_TYPE(entry->st_info);

	return entry->st_shndx != SHN_UNDEF &&
	       (entry->st_shndx < SHN_LORESERVE || entry->st_shndx == SHN_XINDEX) &&
	       type != STT_SECTION && type != STT_FILE && type != STT_TLS;
}

static bool is_code(const struct elf_file *elf, const Elf64_Sym *entry)
{
	if (entry->st_shndx != SHN_XINDEX && entry->st_shndx < elf->sections.count) {
		const struct elf_section *section = &elf->sections.items[entry->st_shndx];

		if (entry->st_value - section->address < section->size)
			return section->flags & SHF_EXECINSTR;
		/* A label such as _etext. Tools like patchelf leave stale indexes on the rest. */
		if (!entry->st_size)
			return false;
	}
	VECTOR_EACH(segment, &elf->segments)
		if (segment->type == PT_LOAD &&
		    entry->st_value - segment->address < segment->memory_size)
			return segment->flags & PF_X;
	return false;
}

/* Cuts "@VERSION" or "@@VERSION" off `name`, and tells whether it was the first. */
static bool cut_version(char *name)
{
	char *at = strchr(name + 1, '@');

	/* Go's names can hold an import path with an "@" in it. */
	if (!at || strpbrk(at, "/()[]") || !strcmp(at, "@plt"))
		return false;
	*at = '\0';
	return at[1] != '@';
}

/* Each step goes to the last NUL in reach, so this touches only a few bytes in each MiB. */
static bool has_overlong_name(const char *names, size_t size)
{
	for (size_t at = 0; size - at > NAME_SIZE_MAX;) {
		const char *end = memrchr(names + at, 0, NAME_SIZE_MAX + 1);

		if (!end)
			return true;
		at = (size_t)(end - names) + 1;
	}
	return false;
}

/* Names can overlap, so cutting the version off one can empty another. */
static void drop_nameless(struct elf_symbols *symbols)
{
	size_t kept = 0;

	VECTOR_EACH(symbol, &symbols->list)
		if (symbol->name[0])
			symbols->list.items[kept++] = *symbol;
	symbols->list.count = kept;
}

static struct error *add_table(struct elf_symbols *symbols, const struct elf_file *elf,
			       struct raw_table *table)
{
	struct reader entries = reader_of(elf_data_bytes(&table->entries), table->title);
	struct reader versions = reader_of(elf_data_bytes(&table->versions), ".gnu.version");
	size_t count = table->entries.size / entry_size(elf), damaged = 0;
	size_t names_size = table->names.size, name_bytes = 0;
	char *names = (char *)table->names.data;

	while (names_size && names[names_size - 1])
		names_size--;
	if (has_overlong_name(names, names_size))
		return error_with_code(E2BIG, "%s: a name is over the limit of %d MiB",
				       table->title, NAME_SIZE_MAX >> 20);
	TRY(VECTOR_RESERVE(&symbols->list, count));
	TRY(VECTOR_PUSH(&symbols->name_blocks, names));
	table->names.data = NULL;

	for (size_t i = 0; i < count; i++) {
		Elf64_Sym entry = read_entry(elf, &entries);
		bool is_old = reader_u16(&versions) & VERSION_HIDDEN;

		if (!has_address(&entry))
			continue;
		if (entry.st_name >= names_size || entry.st_size > UINT64_MAX - entry.st_value) {
			damaged++;
			continue;
		}
		if (!names[entry.st_name])
			continue;
		/* Symbols can share a name, so a small table could take hours to go through. */
		name_bytes += strlen(names + entry.st_name);
		if (name_bytes > ELF_DATA_MAX)
			break;
		if (table->has_versions_in_names)
			is_old = cut_version(names + entry.st_name);
		symbols->list.items[symbols->list.count++] = (struct elf_symbol){
			.address = entry.st_value,
			.size = entry.st_size,
			.name = names + entry.st_name,
			.type = ELF64_ST_TYPE(entry.st_info),
			.binding = ELF64_ST_BIND(entry.st_info),
			.is_code = is_code(elf, &entry),
			.is_old_version = is_old,
		};
	}
	if (table->has_versions_in_names)
		drop_nameless(symbols);
	TRY(elf_symbols_sort(symbols));
	if (name_bytes > ELF_DATA_MAX)
		return error_with_code(E2BIG, "%s: its names together are over the limit of %d MiB",
				       table->title, ELF_DATA_MAX >> 20);
	if (damaged)
		return error_new("%s: %zu of %zu symbols have an impossible name or size",
				 table->title, damaged, count);
	return NULL;
}

static const struct elf_section *section_of_type(const struct elf_file *elf, uint32_t type)
{
	VECTOR_EACH(section, &elf->sections)
		if (section->type == type)
			return section;
	return NULL;
}

static struct error *check_count(const struct raw_table *table, uint64_t count)
{
	if (count <= SYMBOLS_MAX)
		return NULL;
	return error_with_code(E2BIG, "%s: its symbols are over the limit of %d", table->title,
			       SYMBOLS_MAX);
}

static struct error *read_sections(const struct elf_file *elf, const struct elf_section *section,
				   struct raw_table *table)
{
	const struct elf_section *versions = section_of_type(elf, SHT_GNU_versym);

	if (section->link >= elf->sections.count ||
	    elf->sections.items[section->link].type != SHT_STRTAB)
		return error_new("%s: its string table is missing", table->title);
	TRY(check_count(table, elf_inflated_size(elf, section) / entry_size(elf)));
	TRY(elf_read_section(elf, section, &table->entries));
	TRY(elf_read_section(elf, &elf->sections.items[section->link], &table->names));
	/* Versions only help to choose among aliases, so damage to them costs nothing more. */
	if (versions && section->type == SHT_DYNSYM)
		error_destroy(elf_read_section(elf, versions, &table->versions));
	return NULL;
}

static struct error *read_dynamic(const struct elf_file *elf, struct raw_table *table)
{
	struct elf_dynamic dynamic;
	uint64_t count;

	TRY(elf_dynamic_read(elf, &dynamic));
	TRY(elf_dynamic_symbol_count(elf, &dynamic, &count));
	if (!count || !dynamic.symbols || !dynamic.names)
		return NULL;
	TRY(check_count(table, count));
	TRY(elf_read_address(elf, dynamic.symbols, count * entry_size(elf), &table->entries));
	TRY(elf_read_address(elf, dynamic.names, dynamic.names_size, &table->names));
	if (dynamic.versions)
		error_destroy(elf_read_address(elf, dynamic.versions, 2 * count, &table->versions));
	return NULL;
}

struct error *elf_symbols_add_symtab(struct elf_symbols *symbols, const struct elf_file *elf)
{
	const struct elf_section *section = section_of_type(elf, SHT_SYMTAB);
	AUTO(raw_table) table = { .title = ".symtab", .has_versions_in_names = true };

	if (!section)
		return NULL;
	TRY(read_sections(elf, section, &table));
	return add_table(symbols, elf, &table);
}

struct error *elf_symbols_add_dynsym(struct elf_symbols *symbols, const struct elf_file *elf)
{
	const struct elf_section *section = section_of_type(elf, SHT_DYNSYM);
	AUTO(raw_table) table = { .title = ".dynsym" };

	TRY(section ? read_sections(elf, section, &table) : read_dynamic(elf, &table));
	return add_table(symbols, elf, &table);
}
