#include "capture/collector.h"

#include "checks.h"
#include "profile/timeline.h"

static void count_warning(void *count, const char *message)
{
	assert_non_null(strstr(message, "limit of 3 samples"));
	++*(int *)count;
}

TEST(samples_past_the_timelines_limit_are_summed_without_a_time)
{
	int warned = 0;
	const struct warnings warnings = { count_warning, &warned };
	AUTO(collector) collector = { 0 };
	const struct profile *profile;
	uint32_t column;

	assert_succeeds(collector_init(&collector, &warnings));
	assert_succeeds(collector_add_clock(&collector, 1000, &column));
	assert_succeeds(collector_keep_times(&collector, 0));
	collector.most_timed = 3;
	for (uint64_t time = 1000; time <= 10000; time += 1000) {
		struct walk_result walk = { .outcome = OUTCOME_WHOLE };
		struct profile_sample stack;

		assert_succeeds(collector_add(&collector, &(struct process_view){ 0 },
					      &(struct sample){ .time = time }, &walk, &stack));
		assert_succeeds(collector_count_tick(&collector, stack));
	}
	profile = collector.profile;
	assert_int_equal(warned, 1);
	assert_int_equal(profile->samples.count, 4);
	assert_int_equal(
		timeline_time(profile, timeline_key(profile), profile->samples.items[2].labels),
		3000);
	assert_true(timeline_time(profile, timeline_key(profile),
				  profile->samples.items[3].labels) < 0);
	assert_int_equal(profile->values.items[3 * profile->value_types.count + column], 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(samples_past_the_timelines_limit_are_summed_without_a_time),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
