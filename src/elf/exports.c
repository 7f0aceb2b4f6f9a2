#include "elf/exports.h"

#include <elf.h>

#include "elf/dynamic.h"

enum {
	LONGEST_CHAIN = 4096
};

/* Zeros if it is not there. */
static void read_at(const struct elf_file *elf, uint64_t address, void *into, size_t size)
{
	AUTO(elf_data) data = { 0 };

	error_destroy(elf_read_address(elf, address, size, &data));
	memset(into, 0, size);
	if (data.size == size)
		memcpy(into, data.data, size);
}

static uint32_t word_at(const struct elf_file *elf, uint64_t address, uint64_t index)
{
	uint32_t word;

	read_at(elf, address + 4 * index, &word, sizeof word);
	return word;
}

static bool is_named(const struct elf_file *elf, const struct elf_dynamic *dynamic, uint32_t index,
		     const char *name, struct elf_export *symbol)
{
	AUTO(elf_data) text = { 0 };
	Elf64_Sym entry;

	read_at(elf, dynamic->symbols + (uint64_t)index * sizeof entry, &entry, sizeof entry);
	error_destroy(elf_dynamic_name(elf, dynamic, entry.st_name, &text));
	*symbol = (struct elf_export){ entry.st_value, entry.st_size };
	return entry.st_shndx != SHN_UNDEF && text.data && !strcmp((const char *)text.data, name);
}

static bool search_gnu_hash(const struct elf_file *elf, const struct elf_dynamic *dynamic,
			    const char *name, struct elf_export *symbol)
{
	struct {
		uint32_t bucket_count, first_symbol, filter_words, filter_shift;
	} header;
	uint32_t hash = 5381, index;
	uint64_t buckets;

	for (const char *at = name; *at; at++)
		hash = hash * 33 + (uint8_t)*at;
	read_at(elf, dynamic->gnu_hash, &header, sizeof header);
	buckets = dynamic->gnu_hash + sizeof header + 8 * (uint64_t)header.filter_words;
	index = header.bucket_count ? word_at(elf, buckets, hash % header.bucket_count) : 0;
	for (int i = 0; index && index >= header.first_symbol && i < LONGEST_CHAIN; i++, index++) {
		uint32_t link = word_at(
			elf, buckets, (uint64_t)header.bucket_count + index - header.first_symbol);

		if ((link | 1) == (hash | 1) && is_named(elf, dynamic, index, name, symbol))
			return true;
		if (link & 1 || !link)
			break;
	}
	return false;
}

static bool search_hash(const struct elf_file *elf, const struct elf_dynamic *dynamic,
			const char *name, struct elf_export *symbol)
{
	uint32_t hash = 0, bucket_count = word_at(elf, dynamic->hash, 0), index;

	for (const char *at = name; *at; at++) {
		hash = (hash << 4) + (uint8_t)*at;
		hash = (hash ^ (hash >> 24 & 0xf0)) & 0x0fffffff;
	}
	index = bucket_count ? word_at(elf, dynamic->hash, 2 + (uint64_t)(hash % bucket_count)) : 0;
	for (int i = 0; index && i < LONGEST_CHAIN; i++) {
		if (is_named(elf, dynamic, index, name, symbol))
			return true;
		index = word_at(elf, dynamic->hash, 2 + (uint64_t)bucket_count + index);
	}
	return false;
}

bool elf_find_export(const struct elf_file *elf, const char *name, struct elf_export *symbol)
{
	struct elf_dynamic dynamic = { 0 };

	error_destroy(elf_dynamic_read(elf, &dynamic));
	if (!elf->is_64_bit || !dynamic.symbols)
		return false;
	if (dynamic.gnu_hash)
		return search_gnu_hash(elf, &dynamic, name, symbol);
	return dynamic.hash && search_hash(elf, &dynamic, name, symbol);
}
