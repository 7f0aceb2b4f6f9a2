/* Perf maps and jitdump records, as bytes. */
#include "base/cleanup.h"
#include "checks.h"
#include "jit/jitdump.h"
#include "jit/perf_map.h"

static const char *name_at(const struct jit_log *log, uint64_t address, uint64_t from,
			   uint64_t until)
{
	bool is_listed;
	const struct jit_code *code = jit_log_find(log, address, from, until, &is_listed);

	return code ? jit_log_string(log, code->name) : "";
}

static size_t parse_map(struct perf_map *map, const char *text, uint64_t time, struct jit_log *log)
{
	size_t used;

	assert_succeeds(perf_map_parse(map, (struct bytes){ (const uint8_t *)text, strlen(text) },
				       false, time, log, &used));
	return used;
}

TEST(map_lines_are_read_as_writers_spell_them)
{
	AUTO(jit_log) log = { 0 };
	struct perf_map map = { 0 };

	parse_map(&map,
		  "\xef\xbb\xbf"
		  "1000 10 one two\r\n\n 0x20F0\t0X20  three \n10000000000000000 1 wide\n"
		  "ffffffffffffffff 2 wraps\n3000 1\n7f0000000000 ffffffff huge\n",
		  0, &log);
	assert_string_equal(name_at(&log, 0x100f, 1, 1), "one two");
	assert_string_equal(name_at(&log, 0x1010, 1, 1), "");
	assert_string_equal(name_at(&log, 0x210f, 1, 1), "three");
	assert_string_equal(name_at(&log, 0x7f00fffffffe, 1, 1), "huge");
	assert_int_equal(log.codes.count, 3);
	assert_int_equal(map.first_bad_line, 4);
}

TEST(half_a_line_waits_for_the_rest)
{
	AUTO(jit_log) log = { 0 };

	assert_int_equal(parse_map(&(struct perf_map){ 0 }, "10 1 a\n20 1 hal", 0, &log), 7);
	assert_string_equal(name_at(&log, 0x20, 1, 1), "");
}

TEST(a_later_map_line_may_be_the_code_that_ran)
{
	AUTO(jit_log) log = { 0 };
	struct perf_map map = { 0 };

	parse_map(&map, "1000 2000 old\n", 10, &log);
	parse_map(&map, "1100 10 new\n", 20, &log);
	assert_string_equal(name_at(&log, 0x1100, 15, 15), "");
	assert_string_equal(name_at(&log, 0x1100, 25, 25), "new");
	assert_string_equal(name_at(&log, 0x1000, 5, 5), "old");
}

#define RECORD(type, words, time) (type) | UINT64_C(8) * (2 + (words)) << 32, time
#define LOAD(time, start, index, letter) RECORD(0, 6, time), 1, start, start, 0x100, index, letter

/* The lines have V8's bias, and the second repeats the file of the first. */
// clang-format off
static const uint64_t records[] = {
	0x14a695444, 40, 0, 0, 0,
	RECORD(2, 8, 100), 0x1000, 2, 0x1040, 7, 0x00736a2e6d617267, 0x1050, 8, 0xff,
	LOAD(100, 0x1000, 1, 'a'),
	RECORD(99, 1, 150), 0,
	RECORD(1, 6, 200), 1, 0x2000, 0x1000, 0x2000, 0x100, 1,
	LOAD(300, 0x1000, 2, 'b'),
};
// clang-format on

static const struct jit_clock reading = { .now = 1000, .written_by = 1000 };

TEST(jitdump_gives_names_and_lines_by_time_however_it_arrives)
{
	AUTO(jit_log) log = { 0 };
	AUTO(jitdump) dump = { 0 };
	struct jit_line line;
	bool is_listed;

	for (size_t size = 0; size <= sizeof records; size++) {
		struct bytes rest = { (const uint8_t *)records + dump.offset, size - dump.offset };

		assert_succeeds(jitdump_parse(&dump, rest, &reading, &log));
	}
	assert_string_equal(name_at(&log, 0x1000, 50, 50), "");
	assert_string_equal(name_at(&log, 0x1000, 100, 199), "a");
	assert_string_equal(name_at(&log, 0x1000, 250, 250), "");
	assert_string_equal(name_at(&log, 0x2000, 250, 250), "a");
	assert_string_equal(name_at(&log, 0x1000, 350, 400), "b");
	assert_string_equal(name_at(&log, 0x1000, 150, 350), "");
	line = jit_log_line(&log, jit_log_find(&log, 0x2010, 250, 250, &is_listed), 0x2010);
	assert_int_equal(line.line, 8);
	assert_string_equal(jit_log_string(&log, line.file), "gram.js");
}

TEST(any_damaged_byte_is_survived)
{
	size_t refused = 0;

	for (size_t i = 0; i < 8 * sizeof records; i++) {
		AUTO(jit_log) log = { 0 };
		AUTO(jitdump) dump = { 0 };
		uint8_t copy[sizeof records];
		struct error *error;

		memcpy(copy, records, sizeof copy);
		copy[i / 8] ^= (uint8_t)(1 << i % 8);
		error = jitdump_parse(&dump, (struct bytes){ copy, sizeof copy }, &reading, &log);
		refused += error != NULL;
		error_destroy(error);
		assert_true(dump.offset <= sizeof copy);
	}
	assert_true(refused >= 32);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(map_lines_are_read_as_writers_spell_them),
		cmocka_unit_test(half_a_line_waits_for_the_rest),
		cmocka_unit_test(a_later_map_line_may_be_the_code_that_ran),
		cmocka_unit_test(jitdump_gives_names_and_lines_by_time_however_it_arrives),
		cmocka_unit_test(any_damaged_byte_is_survived),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
