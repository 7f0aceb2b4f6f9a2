#include "rows/sframe/section.h"

#include "base/numbers.h"

bool sframe_has_magic(struct bytes bytes)
{
	struct reader reader = reader_of(bytes, SFRAME_SECTION_NAME);
	uint16_t magic = reader_u16(&reader);

	return magic == SFRAME_MAGIC || magic == __builtin_bswap16(SFRAME_MAGIC);
}

static uint8_t width_of(unsigned code)
{
	if (!code)
		return 1;
	return code == 1 ? 2 : 4;
}

static size_t function_entry_size(uint8_t version)
{
	if (version == 1)
		return SFRAME_V1_FDE_SIZE;
	return version == 2 ? SFRAME_V2_FDE_SIZE : SFRAME_V3_FDE_SIZE;
}

static struct error *parse_preamble(struct reader *header, struct sframe_section *section)
{
	static const uint8_t known_flags[] = {
		SFRAME_SORTED | SFRAME_FRAME_POINTER,
		SFRAME_SORTED | SFRAME_FRAME_POINTER | SFRAME_PCREL,
		SFRAME_SORTED | SFRAME_PCREL,
	};
	uint16_t magic = reader_u16(header);

	section->version = reader_u8(header);
	section->flags = reader_u8(header);
	TRY(reader_check(header, "the header"));
	if (magic == __builtin_bswap16(SFRAME_MAGIC))
		return error_new(SFRAME_SECTION_NAME ": big-endian SFrame is not supported");
	if (magic != SFRAME_MAGIC)
		return error_new(SFRAME_SECTION_NAME ": the magic number is %#x, not %#x", magic,
				 SFRAME_MAGIC);
	if (section->version < 1 || section->version > ARRAY_COUNT(known_flags))
		return error_new(SFRAME_SECTION_NAME ": version %u is not supported; 1 to 3 are",
				 section->version);
	if (section->flags & ~known_flags[section->version - 1])
		return error_new(SFRAME_SECTION_NAME ": the flags %#x are not those of version %u",
				 section->flags, section->version);
	section->starts_from_field = section->flags & SFRAME_PCREL;
	return NULL;
}

static struct error *choose_arch(struct sframe_section *section, uint8_t abi)
{
	if (abi != SFRAME_ABI_X86_64 && abi != SFRAME_ABI_AARCH64)
		return error_new(SFRAME_SECTION_NAME
				 ": ABI %u is not supported; x86-64 and little-endian aarch64 are",
				 abi);
	if (abi == SFRAME_ABI_X86_64 && !section->fixed_ra_offset)
		return error_new(SFRAME_SECTION_NAME
				 ": the header lacks x86-64's fixed offset of the return address");
	section->arch = abi == SFRAME_ABI_X86_64 ? &arch_x86_64 : &arch_arm64;
	return NULL;
}

struct error *sframe_section_parse(struct bytes bytes, uint64_t address,
				   struct sframe_section *section)
{
	struct reader header = reader_of(bytes, SFRAME_SECTION_NAME);
	size_t body, functions_end, rows_end;
	uint8_t abi;

	*section = (struct sframe_section){ .address = address };
	TRY(parse_preamble(&header, section));
	abi = reader_u8(&header);
	section->fixed_fp_offset = (int8_t)reader_signed(&header, 1);
	section->fixed_ra_offset = (int8_t)reader_signed(&header, 1);
	section->auxiliary_size = reader_u8(&header);
	body = (size_t)SFRAME_HEADER_SIZE + section->auxiliary_size;
	section->function_count = reader_u32(&header);
	section->row_count = reader_u32(&header);
	section->rows_size = reader_u32(&header);
	section->functions_offset = body + reader_u32(&header);
	section->rows_offset = body + reader_u32(&header);
	TRY(reader_check(&header, "the header"));
	TRY(choose_arch(section, abi));

	section->functions_size = section->function_count * function_entry_size(section->version);
	functions_end = section->functions_offset + section->functions_size;
	rows_end = section->rows_offset + section->rows_size;
	section->bytes = (struct bytes){ bytes.data, MAX(functions_end, rows_end) };
	if (section->bytes.size > bytes.size)
		return error_new(SFRAME_SECTION_NAME ": the %s end at byte %zu, of only %zu",
				 functions_end > bytes.size ? "functions" : "rows",
				 functions_end > bytes.size ? functions_end : rows_end, bytes.size);
	if (MAX(section->functions_offset, section->rows_offset) < MIN(functions_end, rows_end))
		return error_new(SFRAME_SECTION_NAME ": the functions and the rows overlap");
	return NULL;
}

/* What versions 1 and 2 keep in a function's entry, and version 3 before its rows. */
static struct error *parse_attributes(uint8_t version, struct reader *reader,
				      struct sframe_function *function)
{
	unsigned info, type;

	function->row_count = version == 3 ? reader_u16(reader) : reader_u32(reader);
	info = reader_u8(reader);
	type = version == 3 ? reader_u8(reader) & SFRAME_FDE_TYPE_MASK : SFRAME_FDE_DEFAULT;
	/* Version 1 repeats only PLT entries. Its own test, by bit mask, misjudges their tails. */
	function->repeat_size = version == 1 ? SFRAME_PLT_ENTRY_SIZE : reader_u8(reader);
	TRY(reader_check(reader, "a function's description"));
	if ((info & SFRAME_FDE_WIDTH_MASK) > SFRAME_WIDTH_CODE_MAX)
		return reader_error(reader, "unknown width %u of a function's row starts",
				    info & SFRAME_FDE_WIDTH_MASK);
	if (type > SFRAME_FDE_FLEXIBLE)
		return reader_error(reader, "unknown type %u of function", type);
	if (!(info & SFRAME_FDE_REPEATS))
		function->repeat_size = 0;
	else if (!function->repeat_size)
		return reader_error(reader, "a repeating block has no size");
	function->start_width = width_of(info & SFRAME_FDE_WIDTH_MASK);
	function->is_flexible = type == SFRAME_FDE_FLEXIBLE;
	function->is_signal = version == 3 && info & SFRAME_FDE_SIGNAL;
	function->has_key_b = info & SFRAME_FDE_KEY_B;
	return NULL;
}

struct error *sframe_function_parse(const struct sframe_section *section, uint32_t index,
				    struct sframe_function *function)
{
	struct reader entry = reader_of(section->bytes, SFRAME_SECTION_NAME);
	size_t field = section->functions_offset + index * function_entry_size(section->version);
	uint32_t rows_offset;

	*function = (struct sframe_function){ .rows = entry };
	reader_seek(&entry, field);
	function->start = section->address + (section->starts_from_field ? field : 0) +
			  (uint64_t)reader_signed(&entry, section->version == 3 ? 8 : 4);
	function->size = reader_u32(&entry);
	rows_offset = reader_u32(&entry);
	if (rows_offset > section->rows_size)
		return reader_error(&entry, "a function's rows start outside the section");
	function->rows.end = section->rows_offset + section->rows_size;
	reader_seek(&function->rows, section->rows_offset + rows_offset);
	TRY(parse_attributes(section->version, section->version == 3 ? &function->rows : &entry,
			     function));
	if (function->row_count > reader_left(&function->rows) / (function->start_width + 1U))
		return reader_error(&entry, "a function's %u rows do not fit in the section",
				    function->row_count);
	return NULL;
}

/* The words of one row. */
struct words {
	struct reader reader;
	size_t width;
	bool has_reserved_bit;
};

/* A read of a fixed size is far faster than one of `width` bytes. */
static inline uint32_t take_word(struct reader *reader, size_t width)
{
	if (width == 1)
		return reader_u8(reader);
	return width == 2 ? reader_u16(reader) : reader_u32(reader);
}

static inline int32_t take_offset(struct words *words)
{
	uint32_t word = take_word(&words->reader, words->width);

	if (words->width == 1)
		return (int8_t)word;
	return words->width == 2 ? (int16_t)word : (int32_t)word;
}

static struct value_rule saved_at(int32_t offset)
{
	return (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = offset };
}

/* Nearly every row comes here. A reader that no error can name stays in registers. */
static void parse_default_rules(const struct sframe_section *section, unsigned info,
				struct bytes bytes, size_t width, struct sframe_row *row)
{
	struct words own = { reader_of(bytes, SFRAME_SECTION_NAME), .width = width }, *words = &own;

	row->cfa.base = info & SFRAME_ROW_FROM_SP ? section->arch->sp : section->arch->fp;
	row->cfa.offset = take_offset(words);
	if (!section->fixed_ra_offset && !reader_done(&words->reader))
		row->ra = saved_at(take_offset(words));
	if (!section->fixed_fp_offset && !reader_done(&words->reader))
		row->fp = saved_at(take_offset(words));
	row->has_surplus_words = !reader_done(&words->reader);
}

static struct value_rule take_flexible_rule(const struct arch *arch, uint64_t control,
					    struct words *words)
{
	uint64_t number = control >> SFRAME_CONTROL_REGISTER_SHIFT;
	struct value_rule value = { control & SFRAME_CONTROL_LOAD ? VALUE_LOAD : VALUE_SUM,
				    control & SFRAME_CONTROL_REGISTER ? (uint8_t)number
								      : RULE_BASE_CFA,
				    .offset = take_offset(words) };

	words->has_reserved_bit |= !!(control & SFRAME_CONTROL_RESERVED);
	if (control & SFRAME_CONTROL_RESERVED ||
	    (control & SFRAME_CONTROL_REGISTER && number >= arch->register_count))
		return (struct value_rule){ .kind = VALUE_UNKNOWN };
	return value;
}

static struct error *parse_flexible_rules(const struct arch *arch, struct words *words,
					  struct sframe_row *row)
{
	struct reader *reader = &words->reader;
	struct value_rule cfa =
		take_flexible_rule(arch, reader_unsigned(reader, words->width), words);

	if (cfa.base == RULE_BASE_CFA)
		return reader_error(reader, "a row's CFA is based on itself");
	row->cfa = (struct cfa_rule){ cfa.kind == VALUE_LOAD ? CFA_LOAD : CFA_SUM, cfa.base,
				      .offset = cfa.offset };
	if (cfa.kind == VALUE_UNKNOWN)
		row->cfa.kind = CFA_UNKNOWN;
	if (!reader_done(reader)) {
		uint64_t control = reader_unsigned(reader, words->width);

		if (control != SFRAME_CONTROL_PADDING)
			row->ra = take_flexible_rule(arch, control, words);
		else if (reader_done(reader))
			row->has_surplus_words = true;
	}
	if (!reader_done(reader))
		row->fp = take_flexible_rule(arch, reader_unsigned(reader, words->width), words);
	row->has_surplus_words |= !reader_done(reader);
	row->has_reserved_bit = words->has_reserved_bit;
	return reader_check(reader, "a flexible row's last rule");
}

struct error *sframe_row_parse(const struct sframe_section *section,
			       struct sframe_function *function, struct sframe_row *row)
{
	struct reader *reader = &function->rows;
	uint32_t offset = take_word(reader, function->start_width);
	unsigned info = reader_u8(reader);
	unsigned count = info >> SFRAME_ROW_COUNT_SHIFT & SFRAME_ROW_COUNT_MASK;
	unsigned width_code = info >> SFRAME_ROW_WIDTH_SHIFT & SFRAME_ROW_WIDTH_MASK;
	size_t width = width_of(width_code), words_at = reader->offset;
	struct bytes bytes = { .size = count * width };

	if (width_code > SFRAME_WIDTH_CODE_MAX)
		return reader_error(reader, "unknown width %u of a row's words", width_code);
	bytes.data = reader_take(reader, bytes.size);
	TRY(reader_check(reader, "a row"));
	if (offset < function->last_offset)
		return reader_error(reader, "a row starts before the one that it follows");
	function->last_offset = offset;

	*row = (struct sframe_row){
		.offset = offset,
		.is_ra_signed = section->arch == &arch_arm64 && info & SFRAME_ROW_RA_SIGNED,
	};
	if (!count) {
		if (section->version == 1)
			return reader_error(reader, "a row has no CFA");
		row->cfa.kind = CFA_UNKNOWN;
		row->ra.kind = VALUE_UNDEFINED;
		return NULL;
	}
	if (section->fixed_ra_offset)
		row->ra = saved_at(section->fixed_ra_offset);
	if (section->fixed_fp_offset)
		row->fp = saved_at(section->fixed_fp_offset);
	if (function->is_flexible) {
		struct words words = { *reader, .width = width };

		words.reader.end = reader->offset;
		words.reader.offset = words_at;
		return parse_flexible_rules(section->arch, &words, row);
	}
	parse_default_rules(section, info, bytes, width, row);
	return NULL;
}
