#include "rows/cfi/entry.h"

#include <dwarf.h>
#include <elf.h>

#include "base/numbers.h"

/* Real ones are a tenth of these. */
enum {
	CIE_SIZE_MAX = 1024,
	FDE_HEADER_MAX = 256,
	CIES_MAX = 1 << 20,
};

/* What CIEs and FDEs start with. */
struct envelope {
	struct reader body; /* After the CIE id or pointer. */
	bool is_terminator, is_cie;
	uint64_t cie_offset;
};

void cfi_parser_deinit(struct cfi_parser *parser)
{
	VECTOR_DEINIT(&parser->cies);
	map_deinit(&parser->cie_at);
}

static void read_cie_id(const struct cfi_section *section, bool is_64_bit,
			struct envelope *envelope)
{
	size_t id_offset = envelope->body.offset;
	/* In .eh_frame the field has four bytes even after a 64-bit length. */
	bool is_wide = is_64_bit && section->is_debug_frame;
	uint64_t id = is_wide ? reader_u64(&envelope->body) : reader_u32(&envelope->body);

	if (section->is_debug_frame) {
		envelope->is_cie = id == (is_wide ? UINT64_MAX : UINT32_MAX);
		envelope->cie_offset = id;
	} else {
		envelope->is_cie = id == 0;
		envelope->cie_offset = id_offset - id;
	}
}

static inline bool open_envelope(const struct cfi_section *section, uint64_t offset,
				 struct envelope *envelope)
{
	struct reader reader = reader_of(section->bytes, cfi_section_name(section));
	uint64_t length;
	bool is_64_bit;

	reader_seek(&reader, offset);
	length = reader_u32(&reader);
	is_64_bit = length == UINT32_MAX;
	if (is_64_bit)
		length = reader_u64(&reader);
	*envelope = (struct envelope){ reader_slice(&reader, length), .is_terminator = !length };
	if (length)
		read_cie_id(section, is_64_bit, envelope);
	return !envelope->body.failed;
}

static const char *parse_augmentation(const struct cfi_section *section, const char *letters,
				      struct reader data, struct cie *cie)
{
	for (; *letters; letters++) {
		switch (*letters) {
		case 'R':
			cie->pointer_encoding = reader_u8(&data);
			break;
		case 'P':
			if (!cfi_skip_pointer(section, &data, reader_u8(&data)))
				return "CIE has a bad personality pointer";
			break;
		case 'L':
			reader_u8(&data);
			break;
		case 'S':
			cie->is_signal_frame = true;
			break;
		case 'B':
			cie->uses_key_b = true;
			break;
		case 'G': /* The frame's memory is tagged. */
			break;
		default:
			/* Its data's size is unknown, and hides that of the letters after it. */
			if (strpbrk(letters, "RSB"))
				return "CIE has an unknown augmentation";
			return NULL;
		}
	}
	return data.failed ? "CIE augmentation is cut short" : NULL;
}

static const char *parse_cie(const struct cfi_section *section, struct reader body, struct cie *cie)
{
	uint8_t version = reader_u8(&body);
	const char *augmentation, *problem = NULL;

	if (version != 1 && version != 3 && version != 4)
		return "CIE has an unknown version";
	if (reader_left(&body) > CIE_SIZE_MAX)
		return "CIE is over the limit of 1 KiB";
	augmentation = reader_string(&body);
	if (!strncmp(augmentation, "eh", 2)) { /* GCC 2's pointer to its exception table. */
		reader_u64(&body);
		augmentation += 2;
	}
	if (version == 4) {
		uint8_t address_size = reader_u8(&body);

		if (address_size != 4 && address_size != 8)
			return "CIE has an unknown address size";
		cie->pointer_encoding = address_size == 4 ? DW_EH_PE_udata4 : DW_EH_PE_absptr;
		cie->segment_size = reader_u8(&body);
	}
	cie->code_alignment = reader_uleb(&body);
	cie->data_alignment = reader_sleb(&body);
	cie->ra_column = version == 1 ? reader_u8(&body) : reader_uleb(&body);
	cie->has_augmentation_data = augmentation[0] == 'z';
	if (cie->has_augmentation_data) {
		uint64_t size = reader_uleb(&body);

		problem = parse_augmentation(section, augmentation + 1, reader_slice(&body, size),
					     cie);
	} else if (augmentation[strspn(augmentation, "SBG")]) {
		problem = "CIE has an unknown augmentation";
	} else { /* These letters have no data, so .debug_frame uses them without a 'z'. */
		problem = parse_augmentation(section, augmentation, body, cie);
	}
	cie->instructions = body;
	return body.failed ? "CIE is cut short" : problem;
}

static const char *add_cie(struct cfi_parser *parser, uint64_t offset, uint32_t *index)
{
	struct cie cie = { .offset = offset };
	struct map_entry *slot;
	struct envelope envelope;
	struct error *error;
	const char *problem;

	if (offset >= parser->section->bytes.size)
		return "CIE pointer leaves the section";
	if (!open_envelope(parser->section, offset, &envelope) || !envelope.is_cie)
		return "CIE pointer leads to no CIE";
	slot = map_find(&parser->cie_at, offset);
	if (slot) {
		*index = (uint32_t)slot->number;
		return NULL;
	}
	if (parser->cies.count == CIES_MAX)
		return "CIEs are over the limit of 1048576";
	problem = parse_cie(parser->section, envelope.body, &cie);
	if (problem)
		return problem;
	error = VECTOR_PUSH(&parser->cies, cie);
	if (!error)
		error = map_enter(&parser->cie_at, offset, &slot);
	if (error) {
		error_destroy(error);
		parser->out_of_memory = true;
		return "out of memory";
	}
	slot->number = *index = (uint32_t)parser->cies.count - 1;
	return NULL;
}

static const char *find_cie(struct cfi_parser *parser, uint64_t offset, uint32_t *index)
{
	const char *problem = NULL;

	if (!parser->cies.count || parser->cies.items[parser->last_cie].offset != offset)
		problem = add_cie(parser, offset, &parser->last_cie);
	*index = parser->last_cie;
	return problem;
}

static bool is_code_at(const struct elf_segment *segment, uint64_t address)
{
	return segment->type == PT_LOAD && segment->flags & PF_X &&
	       address - segment->address < segment->memory_size;
}

/* How many bytes of code follow `address`. Linkers mark discarded code with 0, -1 or -2. */
static uint64_t code_after(struct cfi_parser *parser, uint64_t address)
{
	const struct elf_file *elf = parser->section->elf;

	if (!address || address >= UINT64_MAX - 1)
		return 0;
	if (!elf)
		return UINT64_MAX - address;
	if (!parser->last_code || !is_code_at(parser->last_code, address)) {
		size_t count = elf->segments.count, i = 0;

		while (i < count && !is_code_at(&elf->segments.items[i], address))
			i++;
		if (i == count)
			return 0;
		parser->last_code = &elf->segments.items[i];
	}
	return parser->last_code->address + parser->last_code->memory_size - address;
}

static const char *parse_fde(struct cfi_parser *parser, struct reader body, struct cfi_entry *entry)
{
	const struct cie *cie = &parser->cies.items[entry->cie];
	struct reader header = body;
	uint64_t size, augmentation_size = 0, room;

	header.end = MIN(header.end, header.offset + FDE_HEADER_MAX);
	reader_take(&header, cie->segment_size);
	if (!cfi_read_pointer(parser->section, &header, cie->pointer_encoding, 0, &entry->start) ||
	    !cfi_read_number(&header, cie->pointer_encoding, &size))
		return header.failed ? "FDE is cut short" : "FDE's address cannot be decoded";
	if (cie->has_augmentation_data)
		augmentation_size = reader_uleb(&header);
	reader_seek(&body, header.offset);
	reader_take(&body, augmentation_size);
	if (header.failed || body.failed)
		return "FDE is cut short";
	room = code_after(parser, entry->start);
	if (!room || !size) {
		entry->kind = ENTRY_DISCARDED_FDE;
		return NULL;
	}
	if (size > MIN(room, UINT32_MAX))
		return "FDE covers more than its segment";
	entry->end = entry->start + size;
	entry->instructions = body;
	return NULL;
}

const char *cfi_parse_entry(struct cfi_parser *parser, size_t offset, struct cfi_entry *entry)
{
	struct envelope envelope;
	const char *problem;

	entry->kind = ENTRY_FDE;
	entry->next = 0;
	if (!open_envelope(parser->section, offset, &envelope))
		return "entry has an impossible length";
	entry->next = envelope.body.end;
	if (envelope.is_terminator) {
		entry->kind = ENTRY_TERMINATOR;
		return NULL;
	}
	if (envelope.is_cie) {
		entry->kind = ENTRY_CIE;
		return find_cie(parser, offset, &entry->cie);
	}
	problem = find_cie(parser, envelope.cie_offset, &entry->cie);
	return problem ? problem : parse_fde(parser, envelope.body, entry);
}

bool cfi_points_to_cie(struct cfi_parser *parser, size_t offset)
{
	struct envelope envelope = { .body = reader_of(parser->section->bytes, "") };
	uint32_t index;

	reader_seek(&envelope.body, offset + sizeof(uint32_t));
	read_cie_id(parser->section, false, &envelope);
	return !envelope.body.failed && !envelope.is_cie &&
	       !find_cie(parser, envelope.cie_offset, &index);
}

size_t cfi_find_entry(struct cfi_parser *parser, size_t from, size_t limit, size_t step,
		      struct cfi_entry *entry)
{
	for (size_t offset = from; offset < limit; offset += step) {
		if (cfi_parse_entry(parser, offset, entry))
			continue;
		if (entry->kind == ENTRY_FDE ||
		    (entry->kind == ENTRY_CIE &&
		     parser->cies.items[entry->cie].has_augmentation_data))
			return offset;
	}
	return limit;
}
