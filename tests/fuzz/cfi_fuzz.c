/*
 * Call frame information to rows, and rows to a table. The input is a byte of flags, then
 * .debug_frame, or .eh_frame with or without .eh_frame_hdr before it.
 */
#include "table/table.h"

#include "fuzz_rows.h"
#include "rows/cfi/cfi.h"
#include "table/pack.h"
#include "table/search.h"

enum {
	IS_ARM64 = 1,
	IS_DEBUG_FRAME = 2,
	/* An index takes time for each KiB of code, and here no segment bounds the code. */
	MOST_CODE = 16 << 20,
};

#define BIAS UINT64_C(0x7f1234567000)

static void check_lookup(const struct row_set *rows, const struct table *table, uint64_t address)
{
	struct region region = table_region(table, address + BIAS, address + BIAS + 1, BIAS);
	const struct row *row = row_set_find(rows, address);
	struct rule_extent extent, other;
	uint64_t found = table_search(table, &region, address + BIAS, &extent);

	FUZZ_REQUIRE(address + BIAS - extent.start < extent.size);
	FUZZ_REQUIRE(found == table_search(table, &region, extent.start, &other));
	FUZZ_REQUIRE(found == table_search(table, &region, extent.start + extent.size - 1, &other));
	if (row && packed_kind(found) == PACKED_GENERAL) {
		const void *stored = table_at(table, (uint32_t)(found >> 32), TABLE_GENERAL_WORDS);
		struct general_rule general = general_rule_of(row_set_rule(rows, row->rule));

		FUZZ_REQUIRE(stored && !memcmp(stored, &general, sizeof general));
		found &= UINT32_MAX;
	}
	FUZZ_REQUIRE(found == (row ? rule_pack(row_set_rule(rows, row->rule))
				   : packed_of_kind(PACKED_NONE)));
}

static void check_table(const struct row_set *rows)
{
	AUTO(table) table = { 0 };

	FUZZ_REQUIRE(fuzz_succeeds(table_build(rows, &table)));
	VECTOR_EACH(row, &rows->rows) {
		check_lookup(rows, &table, row->start - 1);
		check_lookup(rows, &table, row->start);
		check_lookup(rows, &table, row_end(row) - 1);
		check_lookup(rows, &table, row_end(row));
	}
}

static void step_over_header(struct cfi_section *section)
{
	uint64_t address, size;

	if (!cfi_parse_header(section->bytes, FUZZ_ADDRESS, &address, &section->table))
		return;
	size = MIN(address - FUZZ_ADDRESS, section->bytes.size);
	section->bytes = (struct bytes){ section->bytes.data + size, section->bytes.size - size };
	section->address += size;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){ data, size }, "input");
	uint8_t flags = reader_u8(&input);
	struct cfi_section section = { fuzz_arch(flags & IS_ARM64), fuzz_rest(&input), FUZZ_ADDRESS,
				       .is_debug_frame = flags & IS_DEBUG_FRAME };
	AUTO(row_set) rows = { 0 };

	if (!section.is_debug_frame)
		step_over_header(&section);
	FUZZ_REQUIRE(fuzz_succeeds(cfi_read_section(&section, &rows, NULL)));
	fuzz_check_rows(&rows);
	if (rows.rows.count) {
		char text[96];

		rule_describe(row_set_rule(&rows, intern_count(&rows.rules) - 1), rows.arch, text,
			      sizeof text);
		FUZZ_REQUIRE(strlen(text) < sizeof text);
	}
	if (rows.arch == arch_of_host() && fuzz_bytes_covered(&rows) <= MOST_CODE)
		check_table(&rows);
	return 0;
}
