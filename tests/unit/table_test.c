#include "table/table.h"

#include "base/cleanup.h"
#include "rows/gather.h"
#include "system_files.h"
#include "table/pack.h"
#include "table/search.h"

#define BIAS UINT64_C(0x7f1234567000)

static struct rule plain_rule(int64_t frame_size)
{
	return (struct rule){ .cfa = { CFA_SUM, NATIVE_SP, .offset = frame_size },
			      .ra = { VALUE_LOAD, RULE_BASE_CFA, .offset = -8 } };
}

static struct value_rule saved_at(int32_t offset)
{
	return (struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = offset };
}

static uint64_t packed_rule_of(const struct row_set *rows, const struct row *row)
{
	require(!row || rows->rules.entries.items);
	return row ? rule_pack(row_set_rule(rows, row->rule)) : packed_of_kind(PACKED_NONE);
}

/* It must hold the address, and all of it must have that address's rule, or else none. */
static void check_extent(const struct row_set *rows, uint64_t address, struct rule_extent extent,
			 uint64_t expected)
{
	const struct row *row;
	uint64_t start = extent.start - BIAS;

	assert_true(address - start < extent.size);
	for (uint64_t at = start; at - start < extent.size; at = row ? row_end(row) : at + 1) {
		row = row_set_find(rows, at);
		if (packed_rule_of(rows, row) != expected)
			fail_msg("the extent of %#lx takes in %#lx", address, at);
	}
}

static void check_address(const struct row_set *rows, const struct table *table, uint64_t address)
{
	struct region region = table_region(table, address + BIAS, UINT64_MAX, BIAS);
	const struct row *row = row_set_find(rows, address);
	struct rule_extent extent;
	uint64_t found = table_search(table, &region, address + BIAS, &extent);
	uint64_t expected;

	require(!row || rows->rules.entries.items);
	expected = packed_rule_of(rows, row);
	if (row && packed_kind(found) == PACKED_GENERAL) {
		const void *stored = table_at(table, (uint32_t)(found >> 32), TABLE_GENERAL_WORDS);
		struct general_rule general = general_rule_of(row_set_rule(rows, row->rule));

		require(stored);
		assert_memory_equal(stored, &general, sizeof general);
		found &= UINT32_MAX;
	}
	if (found != expected)
		fail_msg("at %#lx: found %#lx, not %#lx", address, found, expected);
	check_extent(rows, address, extent, expected);
}

static void check_boundaries(const struct row_set *rows, const struct table *table)
{
	VECTOR_EACH(row, &rows->rows) {
		check_address(rows, table, row->start);
		check_address(rows, table, row_end(row) - 1);
		if (row == rows->rows.items || row_end(row - 1) != row->start)
			check_address(rows, table, row->start - 1);
		if (row + 1 == rows->rows.items + rows->rows.count || row[1].start != row_end(row))
			check_address(rows, table, row_end(row));
	}
}

static void check_file(const char *path)
{
	AUTO_PTR(elf_file) elf = open_or_skip(path);
	AUTO(row_set) rows = { 0 };
	AUTO(table) table = { 0 };

	assert_succeeds(rows_gather(elf, NULL, NULL, &rows));
	assert_true(rows.rows.count > 10000);
	assert_succeeds(table_build(&rows, &table));
	check_boundaries(&rows, &table);
}

TEST(lookups_in_libc_equal_its_rows)
{
	check_file(LIBRARIES "libc.so.6");
}

TEST(lookups_in_libllvm_equal_its_rows)
{
	check_file(LIBRARIES "libLLVM-14.so.1");
}

static void add_row(struct row_set *rows, uint64_t start, uint64_t size, uint32_t variety)
{
	struct rule rule = plain_rule(8 + 8 * (int64_t)variety);

	if (variety % 7 == 6)
		rule.cfa.base = 3;
	assert_succeeds(row_set_add(rows, start, start + size, &rule, true));
}

/* Stretches of rows, each with a density of its own, and gaps of every size between them. */
static void add_random_rows(struct row_set *rows, uint64_t seed)
{
	static const uint32_t sizes[] = { 1, 1, 2, 16, 3000 };
	static const uint64_t gaps[] = { 0, 1, 5000, (1 << 20) - 1, 1 << 20, UINT64_C(5) << 32 };
	uint64_t at = next_random(&seed) % 3000;

	for (int stretch = 0; stretch < 8; stretch++) {
		uint32_t largest = sizes[next_random(&seed) % ARRAY_COUNT(sizes)];

		for (uint32_t left = 1 + next_random(&seed) % 2500; left; left--) {
			uint64_t size = 1 + next_random(&seed) % largest;

			add_row(rows, at, size, next_random(&seed) % 200);
			at += size + (next_random(&seed) % 16 ? 0 : next_random(&seed) % largest);
		}
		at += gaps[next_random(&seed) % ARRAY_COUNT(gaps)];
	}
	assert_succeeds(row_set_finish(rows));
}

TEST(lookups_equal_random_rows)
{
	for (uint64_t seed = 1; seed <= 30; seed++) {
		AUTO(row_set) rows = { .arch = arch_of_host() };
		AUTO(table) table = { 0 };

		add_random_rows(&rows, seed);
		assert_succeeds(table_build(&rows, &table));
		check_boundaries(&rows, &table);
		VECTOR_EACH(row, &rows.rows)
			check_address(&rows, &table, row_end(row) + TABLE_BUCKET_BYTES);
	}
}

TEST(full_buckets_fit_wherever_in_a_page_they_begin)
{
	for (uint32_t before = 0; before <= TABLE_BUCKET_BYTES; before += before < 880 ? 110 : 1) {
		AUTO(row_set) rows = { .arch = arch_of_host() };
		AUTO(table) table = { 0 };

		for (uint32_t i = 0; i < before; i++)
			add_row(&rows, i, 1, i % 2);
		add_row(&rows, before, 4 * TABLE_BUCKET_BYTES - before, 2);
		for (uint32_t i = 0; i < TABLE_BUCKET_BYTES; i++)
			add_row(&rows, 4 * TABLE_BUCKET_BYTES + i, 1, i % 2);
		assert_succeeds(row_set_finish(&rows));
		assert_succeeds(table_build(&rows, &table));
		for (uint64_t address = 0; address <= UINT64_C(5) * TABLE_BUCKET_BYTES; address++)
			check_address(&rows, &table, address);
	}
}

TEST(an_empty_set_covers_nothing)
{
	AUTO(row_set) rows = { .arch = arch_of_host() };
	AUTO(table) table = { 0 };

	assert_succeeds(table_build(&rows, &table));
	check_address(&rows, &table, 0);
	check_address(&rows, &table, 0x1234);
	assert_int_equal(table_region(&table, 0x1000, 0x3000, 0).size, 0x2000);
}

TEST(far_apart_rows_get_regions_of_their_own_and_no_index_between)
{
	AUTO(row_set) rows = { .arch = arch_of_host() };
	AUTO(table) table = { 0 };

	add_row(&rows, 0x1000, 16, 0);
	add_row(&rows, 0x40000010, 16, 1);
	assert_succeeds(table_build(&rows, &table));
	assert_int_equal(table.size, TABLE_PAGE_BYTES);
	assert_int_equal(table_region(&table, BIAS, UINT64_MAX, BIAS).size, 0x40000000);
	assert_int_equal(table_region(&table, BIAS + 0x40000000, BIAS + 0x40001000, BIAS).size,
			 0x1000);
}

TEST(packed_rules_have_the_documented_bits)
{
	struct rule rule = plain_rule(0x128);

	assert_int_equal(rule_pack(&rule), 0x12800000000);
	rule.registers[NATIVE_FP] = saved_at(-16);
	rule.registers[3] = saved_at(-120);
	rule.registers[15].kind = VALUE_UNDEFINED;
	assert_int_equal(rule_pack(&rule), 0x12800f000e1);
	rule.cfa.base = NATIVE_FP;
	rule.source = SOURCE_CODE;
	assert_int_equal(rule_pack(&rule), 0x12806f000e1);
	rule.registers[NATIVE_FP].kind = VALUE_UNKNOWN;
	assert_int_equal(packed_kind(rule_pack(&rule)), PACKED_SLOW);
	rule.cfa.kind = CFA_UNKNOWN;
	assert_int_equal(packed_kind(rule_pack(&rule)), PACKED_UNKNOWN);
	rule.ra.kind = VALUE_UNDEFINED;
	assert_int_equal(packed_kind(rule_pack(&rule)), PACKED_OUTERMOST);
}

TEST(what_the_bits_cannot_say_stays_general)
{
	struct rule rules[13];

	for (size_t i = 0; i < ARRAY_COUNT(rules); i++)
		rules[i] = plain_rule(16);
	rules[0].cfa.offset = 0;
	rules[1].cfa.offset = INT64_C(1) << 32;
	rules[2].cfa.base = 3;
	rules[3].cfa.scale = 8;
	rules[4].cfa.kind = CFA_LOAD;
	rules[5].ra.offset = -16;
	rules[6].flags = RULE_SIGNAL;
	rules[7].registers[3] = saved_at(-128);
	rules[8].registers[3] = saved_at(-20);
	rules[9].registers[3] = saved_at(-8);
	rules[10].registers[3] = saved_at(16);
	rules[11].registers[NATIVE_SP] = saved_at(-16);
	rules[12].registers[0] = saved_at(-16);
	for (size_t i = 0; i < ARRAY_COUNT(rules); i++)
		if (packed_kind(rule_pack(&rules[i])) != PACKED_GENERAL)
			fail_msg("rule %zu was packed", i);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(lookups_in_libc_equal_its_rows),
		cmocka_unit_test(lookups_in_libllvm_equal_its_rows),
		cmocka_unit_test(lookups_equal_random_rows),
		cmocka_unit_test(full_buckets_fit_wherever_in_a_page_they_begin),
		cmocka_unit_test(an_empty_set_covers_nothing),
		cmocka_unit_test(far_apart_rows_get_regions_of_their_own_and_no_index_between),
		cmocka_unit_test(packed_rules_have_the_documented_bits),
		cmocka_unit_test(what_the_bits_cannot_say_stays_general),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
