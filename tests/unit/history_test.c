#include "base/clock.h"
#include "checks.h"
#include "views/live/tally.h"

/* Each letter of `stack` is a function, outermost first, whose name ends in `tag`. */
static void add(struct history *history, const char *stack, int tag, int64_t samples)
{
	AUTO_PTR(profile) profile = NULL;
	uint32_t id = 0, location;

	assert_succeeds(profile_create(&profile));
	assert_succeeds(profile_add_value_type(profile, "samples", "count"));
	for (; *stack; stack++) {
		struct profile_function function = { 0 };
		struct profile_line line = { 0 };
		char name[16];

		snprintf(name, sizeof name, "%c%d", *stack, tag);
		assert_succeeds(profile_add_string(profile, name, &function.name));
		assert_succeeds(profile_add_function(profile, &function, &line.function));
		assert_succeeds(profile_add_named_location(profile, 0, 0, &line, 1, &location));
		assert_succeeds(profile_add_stack(profile, id, location, &id));
	}
	assert_succeeds(profile_add_sample(profile, id, 0, &samples));
	assert_succeeds(history_add(history, profile, SECOND));
}

static const struct live_row *row_of(const struct live_tally *tally, const char *name)
{
	VECTOR_EACH(row, &tally->rows)
		if (!strcmp(row->function->text, name))
			return row;
	fail_msg("no row for %s", name);
	__builtin_trap();
}

TEST(recursion_counts_once_in_totals_and_callers)
{
	AUTO(history) history = { .longest = 60 * SECOND, .most_bytes = 1 << 20 };
	AUTO(live_tally) tally = { 0 };
	struct live_query query = { .window = 60 * SECOND };
	uint32_t recursive;

	add(&history, "mrrr", 0, 5);
	add(&history, "mrx", 0, 3);
	assert_succeeds(live_tally_count(&tally, &history, &query));
	assert_int_equal(row_of(&tally, "r0")->self, 5);
	assert_int_equal(row_of(&tally, "r0")->total, 8);
	recursive = row_of(&tally, "r0")->id;
	query.chain = &recursive;
	query.chain_length = 1;
	assert_succeeds(live_tally_count(&tally, &history, &query));
	assert_int_equal(tally.rows.count, 2);
	assert_int_equal(row_of(&tally, "r0")->total, 5);
	assert_int_equal(row_of(&tally, "m0")->total, 8);
	assert_int_equal(row_of(&tally, "m0")->self, 0);
	query.callees = true;
	assert_succeeds(live_tally_count(&tally, &history, &query));
	assert_int_equal(row_of(&tally, "x0")->self, 3);
}

/* Three hours of refreshes, in which no name comes twice. Returns the time that is kept. */
static uint64_t run_for_hours(struct history *history)
{
	AUTO(live_tally) tally = { 0 };

	for (int second = 0; second < 10800; second++) {
		add(history, "abc", second, 2);
		assert_true(history_bytes(history) <= history->most_bytes);
		assert_true(intern_count(&history->functions) <= 3 * history->slices.count + 1);
	}
	assert_succeeds(
		live_tally_count(&tally, history, &(struct live_query){ .window = 10 * SECOND }));
	assert_int_equal(tally.samples, 20);
	assert_int_equal(row_of(&tally, "c10790")->self, 2);
	assert_int_equal(row_of(&tally, "a10799")->total, 2);
	return history->slices.count;
}

TEST(old_slices_go)
{
	AUTO(history) history = { .longest = 60 * SECOND, .most_bytes = SIZE_MAX };

	assert_in_range(run_for_hours(&history), 60, 81);
}

TEST(the_limit_on_bytes_shortens_the_history)
{
	AUTO(history) history = { .longest = UINT64_MAX, .most_bytes = 10000 };

	assert_in_range(run_for_hours(&history), 10, 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recursion_counts_once_in_totals_and_callers),
		cmocka_unit_test(old_slices_go),
		cmocka_unit_test(the_limit_on_bytes_shortens_the_history),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
