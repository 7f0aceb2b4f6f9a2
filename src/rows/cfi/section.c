#include "rows/cfi/section.h"

#include <dwarf.h>

enum {
	FORMAT_MASK = 0x0f,
	BASE_MASK = 0x70,
};

/* 0 for a format of no fixed size. */
static size_t format_size(uint8_t encoding)
{
	switch (encoding & FORMAT_MASK & ~DW_EH_PE_signed) {
	case DW_EH_PE_udata2:
		return 2;
	case DW_EH_PE_udata4:
		return 4;
	case DW_EH_PE_absptr:
	case DW_EH_PE_udata8:
		return 8;
	default:
		return 0;
	}
}

bool cfi_read_number(struct reader *reader, uint8_t encoding, uint64_t *value)
{
	uint8_t format = encoding & FORMAT_MASK;
	size_t size = format_size(format);

	if (format == DW_EH_PE_sdata4) /* Nearly always, and a constant size is one load. */
		*value = (uint64_t)reader_signed(reader, 4);
	else if (format == DW_EH_PE_uleb128)
		*value = reader_uleb(reader);
	else if (format == DW_EH_PE_sleb128)
		*value = (uint64_t)reader_sleb(reader);
	else if (!size)
		return false;
	else if (format & DW_EH_PE_signed)
		*value = (uint64_t)reader_signed(reader, size);
	else
		*value = reader_unsigned(reader, size);
	return !reader->failed;
}

static bool read_unbased(const struct cfi_section *section, struct reader *reader, uint8_t encoding,
			 uint64_t *value)
{
	if ((encoding & BASE_MASK) == DW_EH_PE_aligned)
		reader_take(reader, -(section->address + reader->offset) % sizeof(uint64_t));
	return cfi_read_number(reader, encoding, value);
}

bool cfi_skip_pointer(const struct cfi_section *section, struct reader *reader, uint8_t encoding)
{
	uint64_t value;

	return encoding == DW_EH_PE_omit || read_unbased(section, reader, encoding, &value);
}

static bool follow_pointer(const struct elf_file *elf, uint64_t *pointer)
{
	AUTO(elf_data) data = { 0 };

	if (elf)
		error_destroy(elf_read_address(elf, *pointer, sizeof *pointer, &data));
	if (data.size != sizeof *pointer)
		return false;
	memcpy(pointer, data.data, sizeof *pointer);
	return true;
}

bool cfi_read_pointer(const struct cfi_section *section, struct reader *reader, uint8_t encoding,
		      uint64_t function, uint64_t *pointer)
{
	uint64_t base;

	switch (encoding & BASE_MASK) {
	case DW_EH_PE_absptr:
	case DW_EH_PE_aligned:
		base = 0;
		break;
	case DW_EH_PE_pcrel:
		base = section->address + reader->offset;
		break;
	case DW_EH_PE_textrel:
		base = section->text_base;
		break;
	case DW_EH_PE_datarel:
		base = section->data_base;
		break;
	case DW_EH_PE_funcrel:
		base = function;
		break;
	default:
		return false;
	}
	if (!read_unbased(section, reader, encoding, pointer))
		return false;
	/* Nothing useful points at itself: a linker leaves 0 there for code that it discarded. */
	if (!*pointer && (encoding & BASE_MASK) == DW_EH_PE_pcrel)
		return true;
	*pointer += base;
	return !(encoding & DW_EH_PE_indirect) || follow_pointer(section->elf, pointer);
}

static bool read_header_pointer(const struct cfi_search_table *table, struct reader *reader,
				uint8_t encoding, uint64_t *pointer)
{
	struct cfi_section header = { .address = table->address, .data_base = table->address };

	return cfi_read_pointer(&header, reader, encoding, 0, pointer);
}

bool cfi_parse_header(struct bytes bytes, uint64_t address, uint64_t *eh_frame,
		      struct cfi_search_table *table)
{
	struct reader reader = reader_of(bytes, ".eh_frame_hdr");
	uint8_t version = reader_u8(&reader);
	uint8_t pointer_encoding = reader_u8(&reader);
	uint8_t count_encoding = reader_u8(&reader);
	struct cfi_search_table found = { bytes, address, .encoding = reader_u8(&reader) };
	size_t pair_size = 2 * format_size(found.encoding);

	*table = (struct cfi_search_table){ 0 };
	if (version != 1 || !read_header_pointer(&found, &reader, pointer_encoding, eh_frame))
		return false;
	if (pair_size && cfi_read_number(&reader, count_encoding, &found.count) &&
	    found.count <= reader_left(&reader) / pair_size) {
		found.first = reader.offset;
		*table = found;
	}
	return true;
}

void cfi_search_table_entry(const struct cfi_search_table *table, uint64_t index, uint64_t *start,
			    uint64_t *fde_address)
{
	struct reader reader = reader_of(table->bytes, ".eh_frame_hdr");

	reader_seek(&reader, table->first + index * 2 * format_size(table->encoding));
	if (!read_header_pointer(table, &reader, table->encoding, start) ||
	    !read_header_pointer(table, &reader, table->encoding, fde_address))
		*start = *fde_address = 0;
}
