#include "elf/dynamic.h"

#include <elf.h>

#include "base/numbers.h"

enum {
	NAME_SIZE_MAX = 16384,
	TAGS_SIZE_MAX = 1 << 20,
	/* Far more than any linker's longest chain of one bucket. */
	CHAIN_SIZE_MAX = 65536,
};

static void note_tag(struct elf_dynamic *dynamic, uint64_t tag, uint64_t value)
{
	const struct {
		uint64_t tag, *field;
	} fields[] = {
		{ DT_SYMTAB, &dynamic->symbols },
		{ DT_VERSYM, &dynamic->versions },
		{ DT_HASH, &dynamic->hash },
		{ DT_GNU_HASH, &dynamic->gnu_hash },
		{ DT_STRTAB, &dynamic->names },
		{ DT_STRSZ, &dynamic->names_size },
		{ DT_JMPREL, &dynamic->plt_relocations },
		{ DT_PLTRELSZ, &dynamic->plt_relocations_size },
		{ DT_RELA, &dynamic->relocations },
		{ DT_RELASZ, &dynamic->relocations_size },
		{ DT_RELACOUNT, &dynamic->relative_count },
		{ DT_SONAME, &dynamic->soname },
	};

	for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
		if (fields[i].tag == tag)
			*fields[i].field = value;
	if (tag == DT_NEEDED && !dynamic->needs_libraries)
		dynamic->first_library = value;
	dynamic->needs_libraries |= tag == DT_NEEDED;
	dynamic->is_pie |= tag == DT_FLAGS_1 && (value & DF_1_PIE);
}

struct error *elf_dynamic_read(const struct elf_file *elf, struct elf_dynamic *dynamic)
{
	const struct elf_segment *segment = elf_find_segment(elf, PT_DYNAMIC);
	size_t word = elf->is_64_bit ? 8 : 4;
	AUTO(elf_data) data = { 0 };
	struct reader reader;

	*dynamic = (struct elf_dynamic){ 0 };
	if (!segment || !segment->file_size)
		return NULL;
	TRY(elf_read_address(elf, segment->address, MIN(segment->file_size, TAGS_SIZE_MAX), &data));
	reader = reader_of(elf_data_bytes(&data), ".dynamic");
	for (uint64_t tag; (tag = reader_unsigned(&reader, word)) != DT_NULL;)
		note_tag(dynamic, tag, reader_unsigned(&reader, word));
	return NULL;
}

struct error *elf_dynamic_name(const struct elf_file *elf, const struct elf_dynamic *dynamic,
			       uint64_t offset, struct elf_data *name)
{
	struct reader reader;

	if (offset >= dynamic->names_size)
		return error_new("a name lies outside .dynstr");
	TRY(elf_read_address(elf, dynamic->names + offset,
			     MIN(dynamic->names_size - offset, NAME_SIZE_MAX), name));
	reader = reader_of(elf_data_bytes(name), ".dynstr");
	reader_string(&reader);
	return reader.failed ? error_new("a name in .dynstr has no end within the limit of %d KiB",
					 NAME_SIZE_MAX >> 10)
			     : NULL;
}

/* The last symbol is the one that ends the chain of the highest bucket. */
static struct error *count_by_gnu_hash(const struct elf_file *elf, uint64_t address,
				       uint64_t *count)
{
	AUTO(elf_data) header = { 0 };
	AUTO(elf_data) buckets = { 0 };
	AUTO(elf_data) chain = { 0 };
	uint64_t buckets_size, first_hashed, last = 0;
	struct reader reader;

	TRY(elf_read_address(elf, address, 16, &header));
	reader = reader_of(elf_data_bytes(&header), ".gnu.hash");
	buckets_size = 4 * (uint64_t)reader_u32(&reader);
	first_hashed = reader_u32(&reader);
	address += 16 + (uint64_t)reader_u32(&reader) * (elf->is_64_bit ? 8 : 4);
	TRY(reader_check(&reader, "the header"));

	TRY(elf_read_address(elf, address, buckets_size, &buckets));
	reader = reader_of(elf_data_bytes(&buckets), ".gnu.hash");
	while (!reader_done(&reader)) {
		uint64_t first = reader_u32(&reader);

		last = MAX(last, first);
	}
	*count = first_hashed;
	if (!last || last < first_hashed)
		return NULL;

	TRY(elf_read_address(elf, address + buckets_size + 4 * (last - first_hashed),
			     CHAIN_SIZE_MAX, &chain));
	reader = reader_of(elf_data_bytes(&chain), ".gnu.hash");
	while (!(reader_u32(&reader) & 1) && !reader.failed)
		last++;
	*count = last + 1;
	return reader_check(&reader, "the last chain");
}

struct error *elf_dynamic_symbol_count(const struct elf_file *elf,
				       const struct elf_dynamic *dynamic, uint64_t *count)
{
	AUTO(elf_data) header = { 0 };
	struct reader reader;

	*count = 0;
	if (!dynamic->hash)
		return dynamic->gnu_hash ? count_by_gnu_hash(elf, dynamic->gnu_hash, count) : NULL;
	TRY(elf_read_address(elf, dynamic->hash, 8, &header));
	reader = reader_of(elf_data_bytes(&header), ".hash");
	reader_seek(&reader, 4);
	*count = reader_u32(&reader);
	return reader_check(&reader, "the header");
}
