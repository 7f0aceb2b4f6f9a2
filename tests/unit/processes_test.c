#include "process/processes.h"

#include <dlfcn.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "checks.h"
#include "process/code.h"

/* Enough sweeps for every periodic check, as if a minute had passed. */
static void sweep_much_later(struct process_table *table)
{
	for (int i = 0; i < 100; i++)
		process_table_sweep(table, clock_now() + 60 * SECOND);
}

static bool has_image(struct process_table *table, const void *address)
{
	struct process_view view = { table, process_find(table, getpid()), getpid(), clock_now() };
	struct code_place place;

	return code_find(&view, (uintptr_t)address, &place) && place.image;
}

TEST(an_unloaded_library_is_closed_and_a_loaded_one_is_kept)
{
	AUTO(process_table) table = { 0 };
	void *library = dlopen("libBrokenLocale.so.1", RTLD_NOW);
	const void *unloaded;

	require(library);
	unloaded = dlsym(library, "__ctype_get_mb_cur_max");
	assert_succeeds(process_discover(&table, getpid()));
	assert_true(has_image(&table, unloaded));
	assert_true(has_image(&table, (const void *)has_image));
	assert_int_equal(table.files.images.images.count, 2);
	dlclose(library);
	sweep_much_later(&table);
	assert_int_equal(table.files.images.images.count, 1);
	assert_false(has_image(&table, unloaded));
	assert_true(has_image(&table, (const void *)has_image));
}

TEST(a_zombie_is_forgotten_but_not_a_process_that_only_lost_its_main_thread)
{
	AUTO(process_table) table = { 0 };
	pid_t child = fork();

	if (!child)
		_exit(0);
	assert_int_equal(waitid(P_PID, (id_t)child, &(siginfo_t){ 0 }, WEXITED | WNOWAIT), 0);
	assert_succeeds(process_discover(&table, getpid()));
	assert_succeeds(process_forked(&table, getpid(), child));
	process_find(&table, getpid())->lost_main_thread = true;
	process_find(&table, child)->lost_main_thread = true;
	sweep_much_later(&table);
	assert_null(process_find(&table, child));
	assert_non_null(process_find(&table, getpid()));
	waitpid(child, NULL, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_unloaded_library_is_closed_and_a_loaded_one_is_kept),
		cmocka_unit_test(
			a_zombie_is_forgotten_but_not_a_process_that_only_lost_its_main_thread),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
