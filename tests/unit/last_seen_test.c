#include "runtime/last_seen.h"

#include <unistd.h>

#include "base/clock.h"
#include "checks.h"
#include "process/code.h"

enum {
	PAGE = 4096,
	PAGES = 1024
};

static _Alignas(PAGE) char memory[PAGES][PAGE];

static void look_at(struct last_seen *seen, const void *address, size_t size)
{
	struct process_table table = { 0 };
	struct process process = { .pid = getpid() };
	const struct process_view view = { &table, &process, .task = getpid() };
	const struct runtime_process self = { .view = &view };
	char bytes[8];

	assert_true(last_seen_read(seen, &self, (uint64_t)address, bytes, size));
	assert_memory_equal(bytes, address, size);
}

static bool recalls(const struct last_seen *seen, pid_t pid, uint64_t time, const void *address)
{
	char bytes[8];

	return last_seen_recall(seen, pid, time, (uint64_t)address, bytes, sizeof bytes);
}

TEST(whole_pages_are_recalled_as_they_were_last_read)
{
	AUTO(last_seen) seen = { 0 };
	char *across = (char *)memory + PAGE - 4, bytes[8];
	uint64_t time = clock_now();

	look_at(&seen, across, 8);
	memcpy(across, "present", 8);
	look_at(&seen, memory[0], 1);
	look_at(&seen, memory[1] + 100, 1);
	memcpy(across, "unknown", 8);
	assert_true(last_seen_recall(&seen, getpid(), time, (uint64_t)across, bytes, 8));
	assert_string_equal(bytes, "present");
	assert_false(recalls(&seen, getpid(), time, across + PAGE));
}

TEST(a_page_speaks_for_no_other_process_and_no_much_later_sample)
{
	AUTO(last_seen) seen = { 0 };
	uint64_t time = clock_now();

	look_at(&seen, memory, 1);
	assert_true(recalls(&seen, getpid(), time, memory));
	assert_false(recalls(&seen, getpid() + 1, time, memory));
	assert_false(recalls(&seen, getpid(), clock_now() + SECOND, memory));
}

TEST(pages_in_use_stay_while_others_are_dropped)
{
	AUTO(last_seen) seen = { 0 };
	uint64_t time = clock_now();

	for (int i = 1; i < PAGES; i++) {
		if (i % 100 == 1)
			look_at(&seen, memory[0], 1);
		look_at(&seen, memory[i], 1);
		assert_true(recalls(&seen, getpid(), time, memory[0]));
	}
	assert_false(recalls(&seen, getpid(), time, memory[1]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(whole_pages_are_recalled_as_they_were_last_read),
		cmocka_unit_test(a_page_speaks_for_no_other_process_and_no_much_later_sample),
		cmocka_unit_test(pages_in_use_stay_while_others_are_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
