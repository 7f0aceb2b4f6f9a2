#include "base/clock.h"
#include "process/space.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "checks.h"
#include "process/processes.h"
#include "workbench.h"

enum {
	PARENT = 100,
	CHILD = 101,
	PAGE = 4096,
};

static struct process *start(struct process_table *table)
{
	assert_succeeds(process_called_exec(table, PARENT));
	return process_find(table, PARENT);
}

/* Maps pages of the file with a one-letter `name`, or anonymous memory for "-", at time 7. */
static void map(struct process_table *table, struct process *process, uint64_t first, uint64_t end,
		const char *name, uint64_t first_in_file)
{
	struct map_report report = { first * PAGE,
				     end * PAGE,
				     first_in_file * PAGE,
				     { .inode = *name == '-' ? 0 : (uint64_t)*name },
				     name,
				     true };

	assert_succeeds(process_mapped(table, process, &report, 7));
}

/* Each is "FIRST-END:FILE#SERIAL", with a question mark for a possible copy of the file. */
static void assert_mappings(const struct process *process, const char *expected)
{
	char text[256] = "";

	VECTOR_EACH(mapping, &process->space.mappings)
		snprintf(text + strlen(text), sizeof text - strlen(text), "%d-%d:%s%s#%d ",
			 (int)(mapping->start / PAGE), (int)(mapping->end / PAGE),
			 mapping->file ? mapping->file->path : "-", mapping->anchor ? "?" : "",
			 (int)mapping->serial);
	assert_string_equal(text, expected);
}

static struct mapping *at_page(const struct process *process, uint64_t page)
{
	struct mapping *mapping = space_find(&process->space, page * PAGE);

	require(mapping);
	return mapping;
}

TEST(a_mapping_splits_trims_and_replaces_others)
{
	AUTO(process_table) table = { 0 };
	struct process *process = start(&table);

	map(&table, process, 10, 20, "a", 0);
	map(&table, process, 12, 14, "b", 0);
	assert_mappings(process, "10-12:a#0 12-14:b#0 14-20:a#0 ");
	assert_int_equal(at_page(process, 14)->shift, 10 * PAGE);
	map(&table, process, 11, 15, "c", 0);
	map(&table, process, 20, 21, "-", 0);
	map(&table, process, 16, 17, "-", 0);
	assert_mappings(process, "10-11:a#0 11-15:c#0 15-16:a#0 16-17:a?#0 17-20:a#0 20-21:-#0 ");
	assert_null(space_find(&process->space, 10 * PAGE - 1));
	assert_null(space_find(&process->space, UINT64_C(21) * PAGE));
	map(&table, process, 5, 30, "d", 0);
	assert_mappings(process, "5-30:d#0 ");
	assert_int_equal(table.files.files.count, 1);
}

TEST(only_replacing_cached_code_invalidates_rules)
{
	AUTO(process_table) table = { 0 };
	struct process *process = start(&table);
	uint64_t salt = process->salt;

	map(&table, process, 10, 20, "a", 0);
	at_page(process, 10)->is_cached = true;
	map(&table, process, 12, 14, "a", 2);
	map(&table, process, 18, 22, "a", 8);
	assert_mappings(process, "10-18:a#0 18-22:a#0 ");
	assert_int_equal(process->salt, salt);
	map(&table, process, 18, 22, "a", 0);
	assert_mappings(process, "10-18:a#0 18-22:a#1 ");
	assert_int_equal(at_page(process, 18)->replaced_at, 7);
	assert_int_not_equal(process->salt, salt);

	/* A walk in the kernel may still have used the first rules here. */
	salt = process->salt;
	map(&table, process, 18, 22, "b", 0);
	assert_mappings(process, "10-18:a#0 18-22:b#2 ");
	assert_int_equal(process->salt, salt);
}

TEST(a_copy_may_keep_the_serial_only_of_its_own_original)
{
	AUTO(process_table) table = { 0 };
	struct process *process = start(&table);

	map(&table, process, 10, 20, "a", 0);
	map(&table, process, 20, 30, "b", 0);
	at_page(process, 10)->is_cached = at_page(process, 20)->is_cached = true;
	map(&table, process, 10, 12, "-", 0);
	map(&table, process, 10, 14, "-", 0);
	assert_mappings(process, "10-14:a?#2 14-20:a#0 20-30:b#0 ");
	assert_int_equal(at_page(process, 10)->serial_if_copy, 0);
	/* Walks by b's rules are wrong in a copy of a. */
	map(&table, process, 10, 22, "-", 0);
	assert_mappings(process, "10-22:a?#4 22-30:b#0 ");
	assert_int_equal(at_page(process, 10)->serial_if_copy, 4);
}

TEST(a_child_has_a_copy_that_outlives_its_parent_s_exec)
{
	AUTO(process_table) table = { 0 };
	struct process *parent = start(&table), *child;

	map(&table, parent, 10, 20, "a", 0);
	at_page(parent, 10)->is_cached = true;
	assert_succeeds(process_forked(&table, PARENT, CHILD));
	child = process_find(&table, CHILD);
	require(child);
	assert_int_not_equal(child->salt, parent->salt);
	assert_false(at_page(child, 10)->is_cached);
	map(&table, child, 10, 12, "b", 0);
	assert_mappings(parent, "10-20:a#0 ");
	assert_succeeds(process_called_exec(&table, PARENT));
	assert_mappings(parent, "");
	assert_mappings(child, "10-12:b#0 12-20:a#0 ");
}

TEST(random_mappings_agree_with_a_page_by_page_model)
{
	static const char *const names[] = { "a", "b", "c" };
	AUTO(process_table) table = { 0 };
	struct process *process = start(&table);
	struct {
		const char *name;
		uint64_t in_file;
	} pages[64] = { 0 };
	uint64_t seed = 1;

	for (int round = 0; round < 2000; round++) {
		uint64_t first = next_random(&seed) % 56, end = first + 1 + next_random(&seed) % 8;
		uint64_t in_file = first + next_random(&seed) % 2;
		const char *name = names[next_random(&seed) % ARRAY_COUNT(names)];

		map(&table, process, first, end, name, in_file);
		for (uint64_t page = first; page < end; page++) {
			pages[page].name = name;
			pages[page].in_file = in_file++;
		}
		for (uint64_t page = 0; page < ARRAY_COUNT(pages); page++) {
			if (!pages[page].name) {
				assert_null(space_find(&process->space, page * PAGE));
				continue;
			}
			assert_string_equal(at_page(process, page)->file->path, pages[page].name);
			assert_int_equal(page * PAGE - at_page(process, page)->shift,
					 pages[page].in_file * PAGE);
		}
	}
}

TEST(a_replaced_file_is_not_taken_for_the_mapped_one)
{
	AUTO(identity_probe) probe = { 0 };
	AUTO(proc_maps) maps = { 0 };
	AUTO_FD old = -1, new = -1, found = -1;
	const struct map_report *report;
	struct locate_request request;
	char letter = 0;
	void *page;

	write_text("library", "old");
	old = open("library", O_RDONLY | O_CLOEXEC);
	page = mmap(NULL, 1, PROT_READ, MAP_PRIVATE, old, 0);
	assert_succeeds(proc_maps_init(&maps, getpid()));
	report = proc_maps_find(&maps, (uintptr_t)page);
	require(report);
	write_text("upgrade", "new");
	assert_int_equal(rename("upgrade", "library"), 0);
	new = open("library", O_RDONLY | O_CLOEXEC);
	assert_true(identity_matches(&probe, old, &report->identity));
	assert_false(identity_matches(&probe, new, &report->identity));

	request = (struct locate_request){ &report->identity, report->path, report->start,
					   report->end, .task = getpid() };
	/* At time zero, the file had not been written yet. */
	assert_fails_with(locate_file(&probe, &request, &found), "changed just after it ran");
	request.time = clock_now();
	assert_succeeds(locate_file(&probe, &request, &found));
	assert_int_equal(pread(found, &letter, 1, 0), 1);
	assert_int_equal(letter, 'o');
	munmap(page, 1);
	close(take_fd(&old));
	close(take_fd(&found));
	assert_fails_with(locate_file(&probe, &request, &found), "no longer the file");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_mapping_splits_trims_and_replaces_others),
		cmocka_unit_test(only_replacing_cached_code_invalidates_rules),
		cmocka_unit_test(a_copy_may_keep_the_serial_only_of_its_own_original),
		cmocka_unit_test(a_child_has_a_copy_that_outlives_its_parent_s_exec),
		cmocka_unit_test(random_mappings_agree_with_a_page_by_page_model),
		cmocka_unit_test(a_replaced_file_is_not_taken_for_the_mapped_one),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
