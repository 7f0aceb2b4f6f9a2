#include <errno.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/intern.h"
#include "base/map.h"
#include "checks.h"

TEST(an_error_gains_context_and_keeps_its_code)
{
	struct error *error = error_prefix(error_errno(ENOENT, "open %s", "x"), "step %d", 2);

	require(error);
	assert_int_equal(error->code, ENOENT);
	assert_string_equal(error->message, "step 2: open x: No such file or directory");
	error_destroy(error);
	assert_null(error_prefix(NULL, "nothing"));
	assert_fails_with(error_prefix(error_no_memory(), "late"), "late: out of memory");
}

TEST(a_warning_reaches_its_sink_once)
{
	struct heard heard = { 0 };
	struct warnings sink = { hear, &heard };

	warn_of(&sink, NULL);
	warn_of(NULL, error_new("dropped"));
	warn_of(&sink, error_new("heard"));
	assert_int_equal(heard.count, 1);
	assert_string_equal(heard.last, "heard");
}

TEST(a_map_agrees_with_an_array_through_puts_and_removals)
{
	AUTO(map) map = { 0 };
	uint64_t model[300] = { 0 }, seed = 1;
	size_t present = 0, visited = 0;

	assert_null(map_find(&map, 0));
	for (uint64_t step = 1; step <= 20000; step++) {
		uint64_t key = next_random(&seed) % ARRAY_COUNT(model);
		struct map_entry *entry = map_find(&map, key << 40);

		assert_int_equal(entry ? entry->number : 0, model[key]);
		present -= model[key] != 0;
		model[key] = next_random(&seed) % 2 ? step : 0;
		present += model[key] != 0;
		if (model[key]) {
			assert_succeeds(map_enter(&map, key << 40, &entry));
			entry->number = step;
		} else {
			map_remove(&map, key << 40);
		}
	}
	MAP_EACH(entry, &map) {
		assert_int_equal(entry->number, model[entry->key >> 40]);
		visited++;
	}
	assert_int_equal(map.count, present);
	assert_int_equal(visited, present);
}

TEST(interned_bytes_keep_their_number_and_their_place)
{
	AUTO(intern) table = { 0 };
	const char *first;
	uint32_t id;

	assert_false(intern_find(&table, "abc", 3, &id));
	assert_succeeds(intern_add(&table, "abcdef", 3, &id));
	first = intern_data(&table, id);
	assert_succeeds(intern_add(&table, NULL, 0, &id));
	assert_int_equal(id, 1);
	for (uint32_t round = 0; round < 10000; round++) {
		uint32_t key = round % 5000;

		assert_succeeds(intern_add(&table, &key, sizeof key, &id));
		assert_int_equal(id, key + 2);
	}
	assert_true(intern_find(&table, "abc", 3, &id));
	assert_ptr_equal(intern_data(&table, id), first);
	assert_string_equal(first, "abc");
	assert_int_equal(intern_count(&table), 5002);
}

TEST(a_vector_grows_and_is_searched)
{
	struct item {
		unsigned key;
	};
	AUTO_VECTOR VECTOR(struct item) items = { 0 };

	for (unsigned i = 1; i <= 100; i++)
		assert_succeeds(VECTOR_PUSH(&items, (struct item){ i * 10 }));
	assert_int_equal(VECTOR_UPPER_BOUND(&items, key, 9), 0);
	assert_int_equal(VECTOR_UPPER_BOUND(&items, key, 10), 1);
	assert_int_equal(VECTOR_UPPER_BOUND(&items, key, 999), 99);
	assert_fails_with(VECTOR_RESERVE(&items, SIZE_MAX), "out of memory");
	assert_int_equal(items.count, 100);
}

TEST(a_reader_decodes_the_leb128_examples_of_the_dwarf_standard)
{
	struct reader reader = reader_of(
		BYTES(0x7f, 0x80, 0x01, 0xb9, 0x64, 0x7e, 0xff, 0x00, 0x80, 0x7f, 0xff, 0x7e), "x");

	assert_int_equal(reader_uleb(&reader), 127);
	assert_int_equal(reader_uleb(&reader), 128);
	assert_int_equal(reader_uleb(&reader), 12857);
	assert_int_equal(reader_sleb(&reader), -2);
	assert_int_equal(reader_sleb(&reader), 127);
	assert_int_equal(reader_sleb(&reader), -128);
	assert_int_equal(reader_sleb(&reader), -129);
	assert_succeeds(reader_check(&reader, "numbers"));
}

TEST(a_reader_stays_failed_and_says_where)
{
	struct reader reader = reader_of(BYTES(0xfe, 0xff, 'a', 0, 1, 2, 'b'), ".data");
	struct reader slice;

	assert_int_equal(reader_signed(&reader, 2), -2);
	assert_string_equal(reader_string(&reader), "a");
	slice = reader_slice(&reader, 2);
	assert_int_equal(reader_u32(&slice), 0);
	assert_int_equal(reader_u8(&slice), 0);
	assert_fails_with(reader_check(&slice, "record"), ".data+0x4: record is cut short");
	assert_false(reader.failed);
	assert_string_equal(reader_string(&reader), "");
	reader_seek(&reader, 0);
	assert_true(reader.failed && reader_done(&reader));
}

TEST(names_made_to_collide_are_spread_and_numbered_in_order)
{
	AUTO(intern) table = { 0 };
	AUTO(map) hashes = { 0 };
	const uint64_t first[2] = { 0, hash_mix(sizeof first, 0) };

	for (uint32_t i = 0, id; i < 1000; i++) {
		const uint64_t name[2] = { i, hash_mix(sizeof name, i) };

		assert_int_equal(hash_bytes(name, sizeof name), hash_bytes(first, sizeof first));
		assert_succeeds(intern_add(&table, name, sizeof name, &id));
		assert_int_equal(id, i);
		assert_succeeds(map_put(&hashes, table.entries.items[id].hash, NULL));
	}
	assert_true(hashes.count > 500);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_made_to_collide_are_spread_and_numbered_in_order),
		cmocka_unit_test(an_error_gains_context_and_keeps_its_code),
		cmocka_unit_test(a_warning_reaches_its_sink_once),
		cmocka_unit_test(a_map_agrees_with_an_array_through_puts_and_removals),
		cmocka_unit_test(interned_bytes_keep_their_number_and_their_place),
		cmocka_unit_test(a_vector_grows_and_is_searched),
		cmocka_unit_test(a_reader_decodes_the_leb128_examples_of_the_dwarf_standard),
		cmocka_unit_test(a_reader_stays_failed_and_says_where),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
