#include "audit/shadow.h"
#include "capture/kernel/records.h"
#include "walk/calls.h"

#include "checks.h"

enum {
	TOP = 0x100000
};

TEST(status_is_read_as_the_kernel_writes_it)
{
	assert_int_equal(shadow_state_in("Name:\tshstk\nPid:\t1\n"), SHADOW_UNREPORTED);
	assert_int_equal(shadow_state_in("Pid:\t1\nx86_Thread_features:\tshstk wrss \n"),
			 SHADOW_ON);
	assert_int_equal(shadow_state_in("Pid:\t1\nx86_Thread_features:\t\n"
					 "x86_Thread_features_locked:\tshstk wrss \n"),
			 SHADOW_OFF);
}

/* From the top down: two calls, a signal's token and trampoline, and two calls more. */
static size_t read_signalled(void *context, uint64_t address, void *into, size_t size)
{
	static const uint64_t words[] = {
		0x1000, 0x2000, 0x80000000000ffff0, 0x3000, 0x2000, 0x4000
	};
	size_t index = (TOP - 8 - address) / 8;

	(void)context;
	*(uint64_t *)into = index < ARRAY_COUNT(words) ? words[index] : 0;
	return size;
}

static size_t read_endless(void *context, uint64_t address, void *into, size_t size)
{
	(void)context;
	*(uint64_t *)into = address;
	return size;
}

static struct kept_calls calls;
static const struct hardware_stacks shadow = { .shadow_top = TOP };

static bool is_placed(const uint64_t *frames, size_t count, size_t *next)
{
	return calls_pass_uniquely(&calls,
				   &(struct walk_result){ .frames = frames, .count = count }, next);
}

TEST(a_shadow_stack_is_placed_only_where_one_place_fits)
{
	const uint64_t leaf = 0x9000 | FRAME_EXACT;
	const uint64_t frames[] = { leaf, 0x1fff, 0x3000 | FRAME_EXACT, leaf, 0x1fff };
	size_t next = 0;

	calls_of_shadow_stack(&calls,
			      &(struct walk_target){ .read = read_signalled, .hardware = &shadow });
	assert_int_equal(calls.count, 5);
	assert_false(is_placed(frames, 1, &next));
	assert_false(is_placed(frames, 2, &next));
	assert_true(is_placed(frames, 5, &next));
	assert_int_equal(next, 4);
}

TEST(a_shadow_stack_that_was_not_read_to_its_end_is_not_used)
{
	calls_of_shadow_stack(&calls,
			      &(struct walk_target){ .read = read_endless, .hardware = &shadow });
	assert_int_equal(calls.count, 0);
}

TEST(branch_records_go_with_their_own_sample_only)
{
	const struct branches_record branches = { { RECORD_BRANCHES, .time = 1 },
						  1,
						  { { 5, 6, 0 } } };
	AUTO(record_assembler) assembler = { 0 };
	struct sample sample;
	bool is_complete;

	assert_succeeds(record_assembler_add(&assembler, &branches.header, sizeof branches, &sample,
					     &is_complete));
	for (uint64_t time = 1; time <= 2; time++) {
		const struct position_record position = { { RECORD_POSITION, .time = time },
							  .shadow_top = TOP };
		const struct sample_record last = { .header = { RECORD_SAMPLE, .time = time } };

		assert_succeeds(record_assembler_add(&assembler, &position.header, sizeof position,
						     &sample, &is_complete));
		assert_succeeds(record_assembler_add(&assembler, &last.header, sizeof last, &sample,
						     &is_complete));
		assert_int_equal(sample.hardware.branch_count, time == 1);
		assert_int_equal(sample.hardware.shadow_top, TOP);
		if (time == 1)
			assert_int_equal(sample.hardware.branches[0].to, 6);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(status_is_read_as_the_kernel_writes_it),
		cmocka_unit_test(a_shadow_stack_is_placed_only_where_one_place_fits),
		cmocka_unit_test(a_shadow_stack_that_was_not_read_to_its_end_is_not_used),
		cmocka_unit_test(branch_records_go_with_their_own_sample_only),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
