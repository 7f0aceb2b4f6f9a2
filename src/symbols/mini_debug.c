#include "symbols/mini_debug.h"

#include <lzma.h>

enum {
	SIZE_MAX_MIB = 256,
	DECODER_MEMORY_MAX = 128 << 20,
	STEP = 1 << 20,
};

struct unpacked {
	VECTOR(uint8_t) bytes;
};

static struct error *unpack(const struct elf_data *packed, struct unpacked *plain)
{
	__attribute__((cleanup(lzma_end))) lzma_stream stream = LZMA_STREAM_INIT;
	lzma_ret status = lzma_stream_decoder(&stream, DECODER_MEMORY_MAX, 0);

	stream.next_in = packed->data;
	stream.avail_in = packed->size;
	while (status == LZMA_OK) {
		if (plain->bytes.count >> 20 >= SIZE_MAX_MIB)
			return error_new(".gnu_debugdata is over the limit of %d MiB",
					 SIZE_MAX_MIB);
		TRY(VECTOR_RESERVE(&plain->bytes, STEP));
		stream.next_out = plain->bytes.items + plain->bytes.count;
		stream.avail_out = STEP;
		status = lzma_code(&stream, LZMA_FINISH);
		plain->bytes.count = stream.total_out;
	}
	return status == LZMA_STREAM_END ? NULL
					 : error_new(".gnu_debugdata has damaged compressed data");
}

static struct error *open_inner(const struct elf_file *elf, const struct elf_section *section,
				struct elf_file **inner)
{
	AUTO(elf_data) packed = { 0 };
	struct unpacked plain = { 0 };
	struct error *error;

	TRY(elf_read_section(elf, section, &packed));
	error = unpack(&packed, &plain);
	if (!error)
		error = elf_file_of_bytes((struct bytes){ plain.bytes.items, plain.bytes.count },
					  section->name, inner);
	VECTOR_DEINIT(&plain.bytes);
	return error;
}

struct error *mini_debug_add_symbols(struct elf_symbols *symbols, const struct elf_file *elf)
{
	const struct elf_section *section = elf_find_section(elf, ".gnu_debugdata");
	AUTO_PTR(elf_file) inner = NULL;

	if (!section || !section->size)
		return NULL;
	TRY(open_inner(elf, section, &inner));
	return elf_symbols_add_symtab(symbols, inner);
}
