/* A target's memory, read after it has become another program. The target is a child of ours. */
#include "process/memory.h"

#include <signal.h>
#include <sys/epoll.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "capture/sideband_watch.h"
#include "checks.h"
#include "process/code.h"

static const char greeting[] = "from the first program";

struct target {
	struct process_table table;
	struct sideband sideband;
	struct process_view view;
	int epoll_fd, input, output;
	pid_t pid;
};

/* To the kernel, an exec with another effective group is that of a set-group-ID program. */
static void become_cat(const int input[2], const int output[2])
{
	char order;

	close(input[1]);
	if (read(input[0], &order, 1) == 1 && (order != 's' || !setegid(getgid() + 1)) &&
	    dup2(input[0], STDIN_FILENO) >= 0 && dup2(output[1], STDOUT_FILENO) >= 0)
		execlp("cat", "cat", NULL);
	_exit(1);
}

static int start_target(void **state)
{
	struct target *target = calloc(1, sizeof *target);
	int input[2], output[2];

	require(target && !pipe(input) && !pipe(output));
	target->pid = fork();
	require(target->pid >= 0);
	if (!target->pid)
		become_cat(input, output);
	close(input[0]);
	close(output[1]);
	target->input = input[1];
	target->output = output[0];
	target->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	*state = target;
	return 0;
}

static int end_target(void **state)
{
	struct target *target = *state;

	kill(target->pid, SIGKILL);
	waitpid(target->pid, NULL, 0);
	sideband_deinit(&target->sideband);
	process_table_deinit(&target->table);
	close(target->epoll_fd);
	close(target->input);
	close(target->output);
	free(target);
	return 0;
}

static void take_sample(struct target *target)
{
	target->view =
		(struct process_view){ &target->table, process_find(&target->table, target->pid),
				       target->pid, clock_now() };
	assert_succeeds(sideband_advance(&target->sideband, target->view.time));
}

static struct target *watch_and_sample(void **state)
{
	struct target *target = *state;
	struct error *error = sideband_init(&target->sideband, &target->table, target->epoll_fd)
				      ?: sideband_watch(&target->sideband, target->pid, 0);

	if (error) {
		print_message("no perf events here: %s\n", error->message);
		error_destroy(error);
		skip();
	}
	assert_succeeds(process_discover(&target->table, target->pid));
	take_sample(target);
	return target;
}

static bool reads(const struct process_view *view, uint64_t address, const char *expected)
{
	char found[sizeof greeting] = "";
	size_t size = strlen(expected), count = process_memory_read(view, address, found, size);

	assert_string_equal(found, count ? expected : "");
	return count == size;
}

/* Gives the address of the new program's ELF header. */
static uint64_t order_exec(const struct target *target, const char *order)
{
	AUTO(proc_maps) maps = { 0 };
	char echo, magic[4];

	require(dprintf(target->input, "%s.", order) == 2 && read(target->output, &echo, 1) == 1);
	assert_succeeds(proc_maps_init(&maps, target->pid));
	require(proc_read_memory(target->pid, maps.entries.items->start, magic, 4) == 4);
	assert_memory_equal(magic, "\177ELF", 4);
	return maps.entries.items->start;
}

static void only_later_samples_read_the_next_program(void **state)
{
	struct target *target = watch_and_sample(state);
	uint64_t header = order_exec(target, "p");

	assert_false(reads(&target->view, header, "\177ELF"));
	take_sample(target);
	assert_true(reads(&target->view, header, "\177ELF"));
}

static void memory_that_was_read_before_does_not_follow_an_exec(void **state)
{
	struct target *target = watch_and_sample(state);

	assert_true(reads(&target->view, (uintptr_t)greeting, greeting));
	assert_false(reads(&target->view, order_exec(target, "p"), "\177ELF"));
}

static void a_privileged_program_is_not_read(void **state)
{
	struct target *target = watch_and_sample(state);
	uint64_t header;

	if (geteuid()) {
		print_message("needs root\n");
		skip();
	}
	header = order_exec(target, "s");
	assert_false(reads(&target->view, header, "\177ELF"));
	take_sample(target);
	assert_false(reads(&target->view, header, "\177ELF"));
}

static void lost_records_put_off_only_the_first_read(void **state)
{
	struct target *target = watch_and_sample(state);

	assert_succeeds(changes_add_loss(&target->sideband.changes, clock_now()));
	assert_true(process_memory_is_in_doubt(&target->view));
	assert_false(reads(&target->view, (uintptr_t)greeting, greeting));
	take_sample(target);
	assert_true(reads(&target->view, (uintptr_t)greeting, greeting));
	assert_succeeds(changes_add_loss(&target->sideband.changes, clock_now()));
	assert_true(reads(&target->view, (uintptr_t)greeting, greeting));
}

static size_t count_descriptors(void)
{
	AUTO(id_list) list = { 0 };

	assert_succeeds(proc_list_descriptors(getpid(), &list));
	return list.ids.count;
}

static void few_descriptors_serve_many_processes(void **state)
{
	struct process many[3 * MOST_OPEN_MEMORIES];
	struct target *target = watch_and_sample(state);
	struct process_view view = target->view;
	size_t before = count_descriptors();

	for (size_t i = 0; i < ARRAY_COUNT(many); i++)
		many[i] = (struct process){ .pid = target->pid };
	for (size_t i = 0; i < 2 * ARRAY_COUNT(many); i++) {
		view.process = &many[i % ARRAY_COUNT(many)];
		assert_true(reads(&view, (uintptr_t)greeting, greeting));
	}
	assert_int_equal(count_descriptors(), before + MOST_OPEN_MEMORIES);
	for (size_t i = 0; i < ARRAY_COUNT(many); i++)
		process_memory_close(&many[i]);
	assert_int_equal(count_descriptors(), before);
}

#define WITH_TARGET(test) cmocka_unit_test_setup_teardown(test, start_target, end_target)

int main(void)
{
	const struct CMUnitTest tests[] = {
		WITH_TARGET(only_later_samples_read_the_next_program),
		WITH_TARGET(memory_that_was_read_before_does_not_follow_an_exec),
		WITH_TARGET(a_privileged_program_is_not_read),
		WITH_TARGET(lost_records_put_off_only_the_first_read),
		WITH_TARGET(few_descriptors_serve_many_processes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
