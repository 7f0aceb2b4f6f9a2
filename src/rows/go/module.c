#include "rows/go/module.h"

#include <elf.h>

#include "base/numbers.h"
#include "elf/dynamic.h"

/* Words of the runtime's `moduledata`, which points to the table and says what that leaves out. */
enum {
	MODULE_HEADER = 0,
	MODULE_NAMES = 1,
	MODULE_FUNCTIONS = 13,
	MODULE_FUNCTIONS_SIZE = 14,
	MODULE_TEXT = 22,
	MODULE_TEXT_END = 23,
	MODULE_FUNCTION_DATA_1_18 = 38,
	MODULE_FUNCTION_DATA = 40,
	MODULE_WORDS = 41,
};

enum {
	HEADER_NAMES = 32,
	HEADER_FUNCTIONS = 64,
	MOST_CANDIDATES = 64, /* Headers in a segment. A program can embed other programs. */
};

void go_module_deinit(struct go_module *module)
{
	elf_data_deinit(&module->contents);
}

static uint64_t word_at(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof word);
	return word;
}

static struct error *read_to_search(const struct elf_file *elf, uint64_t address, uint64_t size,
				    struct go_module *module, struct elf_data *data)
{
	TRY(elf_count_search(&module->bytes_searched, size, "Go's PC table"));
	return elf_read_address(elf, address, size, data);
}

/* Some linkers leave a position-independent file's pointers in its relocations alone. */
static struct error *relocate(const struct elf_file *elf, struct elf_data *data,
			      struct go_module *module)
{
	AUTO(elf_data) relocations = { 0 };
	struct elf_dynamic dynamic;
	struct reader reader;

	TRY(elf_dynamic_read(elf, &dynamic));
	if (!dynamic.relocations_size || data->size < 8)
		return NULL;
	TRY(read_to_search(elf, dynamic.relocations, dynamic.relocations_size, module,
			   &relocations));
	reader = reader_of(elf_data_bytes(&relocations), "");
	while (reader_left(&reader) >= sizeof(Elf64_Rela)) {
		uint64_t offset = reader_u64(&reader) - data->address;
		uint64_t info = reader_u64(&reader), addend = reader_u64(&reader);

		if ((info == R_X86_64_RELATIVE || info == R_AARCH64_RELATIVE) &&
		    offset <= data->size - 8)
			memcpy(data->data + offset, &addend, sizeof addend);
	}
	return NULL;
}

static bool find_words(const struct elf_data *data, uint64_t address, const uint8_t *header,
		       uint64_t *words)
{
	const size_t size = MODULE_WORDS * sizeof *words;

	for (size_t at = -data->address % 8; at + size <= data->size; at += 8) {
		if (word_at(data->data + at) != address)
			continue;
		memcpy(words, data->data + at, size);
		if (words[MODULE_NAMES] == address + word_at(header + HEADER_NAMES) &&
		    words[MODULE_FUNCTIONS] == address + word_at(header + HEADER_FUNCTIONS))
			return true;
	}
	return false;
}

static struct error *read_table(const struct elf_file *elf, const uint64_t *words,
				struct go_module *module)
{
	uint64_t size =
		words[MODULE_FUNCTIONS] + words[MODULE_FUNCTIONS_SIZE] - words[MODULE_HEADER];

	TRY(elf_read_address(elf, words[MODULE_HEADER], size, &module->contents));
	TRY(go_table_init(&module->table, elf_data_bytes(&module->contents), words[MODULE_TEXT]));
	module->text_size = words[MODULE_TEXT_END] - words[MODULE_TEXT];
	module->function_data = words[module->table.is_before_1_20 ? MODULE_FUNCTION_DATA_1_18
								   : MODULE_FUNCTION_DATA];
	return NULL;
}

/* Reads the table whose header is at `address`, if the file's own runtime points to it. */
static struct error *try_header(const struct elf_file *elf, uint64_t address, const uint8_t *header,
				struct go_module *module)
{
	/* The module is among the initialised variables, which linkers put last. */
	for (size_t i = elf->segments.count; i-- > 0;) {
		const struct elf_segment *segment = &elf->segments.items[i];
		AUTO(elf_data) data = { 0 };
		uint64_t words[MODULE_WORDS];

		if (segment->type != PT_LOAD || !(segment->flags & PF_W) || !segment->file_size)
			continue;
		TRY(read_to_search(elf, segment->address, segment->file_size, module, &data));
		if (find_words(&data, address, header, words))
			return read_table(elf, words, module);
		TRY(relocate(elf, &data, module));
		if (find_words(&data, address, header, words))
			return read_table(elf, words, module);
	}
	return NULL;
}

static struct error *search(const struct elf_file *elf, uint64_t address, uint64_t size,
			    struct go_module *module)
{
	AUTO(elf_data) data = { 0 };
	unsigned candidates = 0;

	TRY(read_to_search(elf, address, size, module, &data));
	for (size_t at = -address % 8; at < data.size && !module->contents.data; at += 8)
		if (data.data[at] >= 0xf0 &&
		    go_table_has_header((struct bytes){ data.data + at, data.size - at }) &&
		    candidates++ < MOST_CANDIDATES)
			TRY(try_header(elf, address + at, data.data + at, module));
	return NULL;
}

static struct error *find_table(const struct elf_file *elf, struct go_module *module)
{
	const struct elf_section *section = elf_find_section(elf, ".gopclntab");

	if (!section)
		section = elf_find_section(elf, ".data.rel.ro.gopclntab");
	if (section && section->type != SHT_NOBITS) {
		TRY(search(elf, section->address, GO_HEADER_BYTES, module));
		return module->contents.data
			       ? NULL
			       : error_new("Go's PC table is damaged, or older than Go 1.18");
	}
	/* An external linker merges the table into other data. A plugin has no build info. */
	section = elf_find_section(elf, ".go.buildinfo");
	if (!section)
		section = elf_find_section(elf, ".noptrdata");
	if (elf->sections.count && (!section || section->type == SHT_NOBITS))
		return NULL;
	for (size_t i = elf->segments.count; i-- > 0 && !module->contents.data;) {
		const struct elf_segment *segment = &elf->segments.items[i];

		if (segment->type == PT_LOAD && segment->file_size &&
		    elf_holds(elf, segment->offset, segment->file_size))
			TRY(search(elf, segment->address, MIN(segment->file_size, ELF_DATA_MAX),
				   module));
	}
	return NULL;
}

struct error *go_module_read(const struct elf_file *elf, struct go_module *module)
{
	if (!elf->is_64_bit || (elf->type != ET_EXEC && elf->type != ET_DYN))
		return NULL;
	return error_prefix(find_table(elf, module), "%s", elf->name);
}
