#include "runtime/allowance.h"

#include "checks.h"

/* How much of 1,000 s is granted to a process that asks for 1 ms at each `interval`. */
static uint64_t seconds_granted(uint64_t interval)
{
	struct allowance allowance = { 0 };
	uint64_t granted = 0;

	for (uint64_t now = 5000 * SECOND; now < 6000 * SECOND; now += interval) {
		if (allowance_is_spent(&allowance, now))
			continue;
		allowance_charge(&allowance, now, MILLISECOND);
		granted += MILLISECOND;
	}
	return granted / SECOND;
}

static void up_to_half_of_the_time_is_all_granted(void **state)
{
	(void)state;
	assert_int_equal(seconds_granted(2 * MILLISECOND), 500);
	assert_int_equal(seconds_granted(10 * MILLISECOND), 100);
}

static void a_greedy_process_gets_half_and_one_burst(void **state)
{
	(void)state;
	assert_in_range(seconds_granted(MILLISECOND), 504, 506);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(up_to_half_of_the_time_is_all_granted),
		cmocka_unit_test(a_greedy_process_gets_half_and_one_burst),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
