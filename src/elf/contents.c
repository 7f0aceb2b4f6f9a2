/* Reading and inflating the bytes of an open ELF file. */
#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <zstd.h>

#include "base/numbers.h"
#include "elf/file.h"

enum {
	SEARCHED_MAX_GIB = 2,
	DEFLATE_BEST_RATIO = 1032,
	ZSTD_BEST_RATIO = 32768, /* Four bytes for a block of 128 KiB. */
	METHOD_ZSTD = 2,	 /* ELFCOMPRESS_ZSTD, which <elf.h> has only from glibc 2.37. */
};

void elf_data_deinit(struct elf_data *data)
{
	free(data->data);
	*data = (struct elf_data){ 0 };
}

static struct error *check_range(const struct elf_file *elf, uint64_t offset, uint64_t size)
{
	if (elf_holds(elf, offset, size))
		return NULL;
	return error_new("%s: damaged ELF file: %" PRIu64 " bytes at offset %#" PRIx64
			 " reach past its end",
			 elf->name, size, offset);
}

struct error *elf_read(const struct elf_file *elf, uint64_t offset, void *buffer, size_t size)
{
	TRY(check_range(elf, offset, size));
	for (size_t done = 0; done < size;) {
		ssize_t got =
			pread(elf->fd, (char *)buffer + done, size - done, (off_t)(offset + done));

		if (got < 0 && errno != EINTR)
			return error_errno(errno, "cannot read %s", elf->name);
		if (got == 0)
			return error_new("%s: the file has shrunk since it was opened", elf->name);
		done += (size_t)MAX(got, 0);
	}
	return NULL;
}

static struct error *allocate(const struct elf_file *elf, uint64_t size, struct elf_data *data)
{
	if (size > ELF_DATA_MAX)
		return error_with_code(
			EFBIG, "%s: a part of %" PRIu64 " bytes is over the limit of %d MiB",
			elf->name, size, ELF_DATA_MAX >> 20);
	data->data = malloc(size + 1);
	if (!data->data)
		return error_no_memory();
	data->data[size] = 0;
	data->size = size;
	return NULL;
}

struct error *elf_read_range(const struct elf_file *elf, uint64_t offset, uint64_t size,
			     struct elf_data *data)
{
	AUTO(elf_data) part = { 0 };

	TRY(check_range(elf, offset, size));
	TRY(allocate(elf, size, &part));
	TRY(elf_read(elf, offset, part.data, size));
	*data = (struct elf_data){ .data = TAKE(part.data), .size = size };
	return NULL;
}

/* Steps over a compressed section's header. Gives the method, or 0. */
static uint32_t read_compression_header(const struct elf_file *elf,
					const struct elf_section *section, struct reader *reader,
					uint64_t *size)
{
	size_t word = elf->is_64_bit ? 8 : 4;
	uint32_t method;

	if (!(section->flags & SHF_COMPRESSED)) {
		const uint8_t *magic = reader_take(reader, 4);

		*size = __builtin_bswap64(reader_u64(reader));
		return magic && !memcmp(magic, "ZLIB", 4) ? ELFCOMPRESS_ZLIB : 0;
	}
	method = (uint32_t)reader_unsigned(reader, word);
	*size = reader_unsigned(reader, word);
	reader_take(reader, word); /* ch_addralign */
	return method;
}

static bool unpack(uint32_t method, struct bytes packed, struct elf_data *plain)
{
	struct libdeflate_decompressor *inflater;
	bool is_whole;

	if (method == METHOD_ZSTD)
		return ZSTD_decompress(plain->data, plain->size, packed.data, packed.size) ==
		       plain->size;
	/* Much faster than zlib, and every recording waits for libc's debug file. */
	inflater = libdeflate_alloc_decompressor();
	is_whole = inflater &&
		   libdeflate_zlib_decompress(inflater, packed.data, packed.size, plain->data,
					      plain->size, NULL) == LIBDEFLATE_SUCCESS;
	libdeflate_free_decompressor(inflater);
	return is_whole;
}

static struct error *inflate_section(const struct elf_file *elf, const struct elf_section *section,
				     struct elf_data *data)
{
	AUTO(elf_data) packed = { 0 };
	AUTO(elf_data) plain = { 0 };
	struct reader reader;
	uint64_t size;
	uint32_t method;

	TRY(elf_read_range(elf, section->offset, section->size, &packed));
	reader = reader_of(elf_data_bytes(&packed), section->name);
	method = read_compression_header(elf, section, &reader, &size);
	if (method != ELFCOMPRESS_ZLIB && method != METHOD_ZSTD)
		return error_new("%s: %s is compressed, but not with zlib or zstd", elf->name,
				 section->name);
	if (reader.failed || size / (method == METHOD_ZSTD ? ZSTD_BEST_RATIO : DEFLATE_BEST_RATIO) >
				     reader_left(&reader))
		return error_new("%s: %s has a damaged compression header", elf->name,
				 section->name);
	TRY(allocate(elf, size, &plain));
	if (!unpack(method, (struct bytes){ packed.data + reader.offset, reader_left(&reader) },
		    &plain))
		return error_new("%s: %s has damaged compressed data", elf->name, section->name);
	*data = (struct elf_data){ .data = TAKE(plain.data), .size = size };
	return NULL;
}

static bool is_compressed(const struct elf_section *section)
{
	return section->flags & SHF_COMPRESSED ||
	       !strncmp(section->name, ".zdebug_", strlen(".zdebug_"));
}

uint64_t elf_inflated_size(const struct elf_file *elf, const struct elf_section *section)
{
	AUTO(elf_data) header = { 0 };
	struct reader reader;
	uint64_t size;

	if (section->type == SHT_NOBITS)
		return 0;
	if (!is_compressed(section))
		return section->size;
	error_destroy(elf_read_range(elf, section->offset, MIN(section->size, sizeof(Elf64_Chdr)),
				     &header));
	reader = reader_of(elf_data_bytes(&header), section->name);
	return read_compression_header(elf, section, &reader, &size) ? size : 0;
}

struct error *elf_read_section(const struct elf_file *elf, const struct elf_section *section,
			       struct elf_data *data)
{
	if (section->type == SHT_NOBITS)
		TRY(elf_read_range(elf, 0, 0, data));
	else if (is_compressed(section))
		TRY(inflate_section(elf, section, data));
	else
		TRY(elf_read_range(elf, section->offset, section->size, data));
	data->address = section->flags & SHF_ALLOC ? section->address : 0;
	return NULL;
}

struct error *elf_count_search(uint64_t *searched, uint64_t size, const char *sought)
{
	if (size > ((uint64_t)SEARCHED_MAX_GIB << 30) - *searched)
		return error_with_code(EFBIG, "the search for %s is over the limit of %d GiB",
				       sought, SEARCHED_MAX_GIB);
	*searched += size;
	return NULL;
}

struct error *elf_read_address(const struct elf_file *elf, uint64_t address, uint64_t size,
			       struct elf_data *data)
{
	const struct elf_segment *segment = elf_segment_at(elf, address);
	uint64_t within;

	if (!segment)
		return error_new("%s: no segment holds address %#" PRIx64, elf->name, address);
	within = address - segment->address;
	TRY(elf_read_range(elf, segment->offset + within, MIN(size, segment->file_size - within),
			   data));
	data->address = address;
	return NULL;
}
