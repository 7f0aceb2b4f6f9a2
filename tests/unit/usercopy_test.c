#include "capture/kernel/usercopy.h"

#include "checks.h"
#include "workbench.h"

TEST(kernels_between_the_fault_and_its_fix_may_deadlock)
{
	static const char *const unsafe[] = { "5.19.0-46-generic", "6.0.19", "6.1",
					      "6.1.0-rc3",	   "6.1.35", "6.2.16-3-pve",
					      "6.3.9-arch1-1" };
	static const char *const safe[] = { "5.15.120", "5.18.19", "6.1.37", "6.1.112+",
					    "6.3.11",	"6.4.2",   "6.5.0",  "6.10.1",
					    "6.12.0",	"7.1.0",   "" };

	for (size_t i = 0; i < ARRAY_COUNT(unsafe); i++)
		if (!usercopy_may_deadlock(unsafe[i], "#1 SMP"))
			fail_msg("%s passes for safe", unsafe[i]);
	for (size_t i = 0; i < ARRAY_COUNT(safe); i++)
		if (usercopy_may_deadlock(safe[i], "#1 SMP"))
			fail_msg("%s passes for unsafe", safe[i]);
}

TEST(debian_is_judged_by_its_upstream_release)
{
	assert_true(usercopy_may_deadlock("6.1.0-9-amd64", "#1 SMP Debian 6.1.27-1 (2023-05-08)"));
	assert_false(
		usercopy_may_deadlock("6.1.0-10-amd64", "#1 SMP Debian 6.1.38-1 (2023-07-14)"));
}

static struct error *find_lock_in(const char *symbols, uint64_t *lock)
{
	write_text("kallsyms", symbols);
	return usercopy_find_lock("kallsyms", lock);
}

#define HARDENED "ffffffff81000010 T __check_object_size\n"

TEST(the_lock_is_found_by_its_whole_name)
{
	uint64_t lock;

	assert_succeeds(find_lock_in(HARDENED "ffffffff83000000 b free_vmap_area_lock\n"
					      "ffffffff83000040 b vmap_area_lock\n",
				     &lock));
	assert_int_equal(lock, 0xffffffff83000040);
	assert_succeeds(find_lock_in("ffffffff83000080 b vmap_area_lock\n" HARDENED, &lock));
	assert_int_equal(lock, 0xffffffff83000080);
}

TEST(only_a_hardened_kernel_must_show_the_lock)
{
	uint64_t lock = 1;

	assert_succeeds(find_lock_in("ffffffff83000040 b vmap_area_lock\n", &lock));
	assert_int_equal(lock, 0);
	assert_fails_with(find_lock_in(HARDENED, &lock), "deadlock");
	assert_fails_with(find_lock_in(HARDENED "0000000000000000 b vmap_area_lock\n", &lock),
			  "deadlock");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(kernels_between_the_fault_and_its_fix_may_deadlock),
		cmocka_unit_test(debian_is_judged_by_its_upstream_release),
		cmocka_unit_test(the_lock_is_found_by_its_whole_name),
		cmocka_unit_test(only_a_hardened_kernel_must_show_the_lock),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
