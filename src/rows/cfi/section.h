/* A section of call frame information, wherever it was found, and the pointers in it. */
#pragma once

#include "elf/file.h"

/* The search table of .eh_frame_hdr: pairs of a function's start and its FDE's address. */
struct cfi_search_table {
	struct bytes bytes; /* The whole header. */
	uint64_t address;
	size_t first; /* The offset of the first pair. */
	uint64_t count;
	uint8_t encoding;
};

struct cfi_section {
	const struct arch *arch;
	struct bytes bytes;
	uint64_t address;
	bool is_debug_frame;
	uint64_t text_base, data_base; /* For DW_EH_PE_textrel and DW_EH_PE_datarel. */
	struct cfi_search_table table; /* All zero if there is none. */
	/* Says where code is, and holds indirect pointers. With NULL, any address but 0 is code. */
	const struct elf_file *elf;
};

static inline const char *cfi_section_name(const struct cfi_section *section)
{
	return section->is_debug_frame ? ".debug_frame" : ".eh_frame";
}

/* Reads a number in the format that the low bits of a DW_EH_PE encoding give. */
bool cfi_read_number(struct reader *reader, uint8_t encoding, uint64_t *value);

/* Steps over an encoded pointer. `reader` is over the section's bytes. */
bool cfi_skip_pointer(const struct cfi_section *section, struct reader *reader, uint8_t encoding);

/* Reads one. `function` is the base of DW_EH_PE_funcrel. */
bool cfi_read_pointer(const struct cfi_section *section, struct reader *reader, uint8_t encoding,
		      uint64_t function, uint64_t *pointer);

/* Parses the bytes of .eh_frame_hdr. False if they do not even say where .eh_frame is. */
bool cfi_parse_header(struct bytes bytes, uint64_t address, uint64_t *eh_frame,
		      struct cfi_search_table *table);

/* `index` is below the table's count. */
void cfi_search_table_entry(const struct cfi_search_table *table, uint64_t index, uint64_t *start,
			    uint64_t *fde_address);
