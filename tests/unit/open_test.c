#include "base/open.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "workbench.h"

static int code_of(struct error *error)
{
	int code = error ? error->code : 0;

	error_destroy(error);
	return code;
}

static void assert_holds(int fd, const char *expected)
{
	char text[32] = "";

	assert_true(read(fd, text, sizeof(text) - 1) > 0);
	assert_string_equal(text, expected);
}

static void only_regular_files_are_opened(void **state)
{
	AUTO_FD fd = -1;

	(void)state;
	SHELL("mkfifo fifo && printf plain >plain");
	assert_int_equal(code_of(open_regular(-1, "fifo", &fd)), EINVAL);
	assert_int_equal(code_of(open_regular(-1, "/dev/null", &fd)), EINVAL);
	assert_int_equal(code_of(open_regular(-1, ".", &fd)), EISDIR);
	assert_int_equal(code_of(open_regular(-1, "absent", &fd)), ENOENT);
	must(open_regular(-1, "plain", &fd));
	assert_holds(fd, "plain");
	assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);
	assert_int_equal(fcntl(fd, F_GETFL) & O_ACCMODE, O_RDONLY);
}

static void a_file_that_was_replaced_is_reached_by_its_descriptor(void **state)
{
	AUTO_FD path_fd = -1;
	AUTO_FD reopened = -1;
	AUTO_FD by_link = -1;
	char link[32];

	(void)state;
	write_text("swapped", "first");
	must(open_path(-1, "swapped", &path_fd));
	SHELL("rm swapped && mkfifo swapped");
	must(open_reopen(path_fd, &reopened));
	assert_holds(reopened, "first");
	snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	must(open_regular(-1, link, &by_link));
	assert_holds(by_link, "first");
}

static void paths_stay_inside_a_root_with_and_without_openat2(void **state)
{
	static const struct {
		const char *path;
		int code;
	} cases[] = {
		{ "/file", 0 },	       { "../../file", 0 },    { "//a/./b/../../file", 0 },
		{ "/a/absolute", 0 },  { "a/b/upward", 0 },    { "deep/../../file", 0 },
		{ "outward", ENOENT }, { "loop", ELOOP },      { "file/", ENOTDIR },
		{ "", ENOENT },	       { "file/..", ENOTDIR },
	};
	AUTO_FD root = -1;

	SHELL("mkdir -p root/a/b && printf outside >file && cd root && printf inside >file && "
	      "ln -s /file a/absolute && ln -s ../../../file a/b/upward && ln -s a/b deep && "
	      "ln -s %s/file outward && ln -s loop loop",
	      (const char *)*state);
	root = open("root", O_PATH | O_CLOEXEC);
	for (size_t i = 0; i < 2 * ARRAY_COUNT(cases); i++) {
		const char *path = cases[i / 2].path;
		AUTO_FD path_fd = -1;
		AUTO_FD fd = -1;

		assert_int_equal(
			code_of((i % 2 ? open_path : open_path_by_steps)(root, path, &path_fd)),
			cases[i / 2].code);
		if (cases[i / 2].code)
			continue;
		must(open_reopen(path_fd, &fd));
		assert_holds(fd, "inside");
	}
}

static void magic_links_are_not_followed_inside_a_root(void **state)
{
	AUTO_FD root = open("/proc/self", O_PATH | O_CLOEXEC);
	int fd;

	(void)state;
	assert_int_equal(code_of(open_path(root, "exe", &fd)), ELOOP);
	assert_int_equal(code_of(open_path_by_steps(root, "exe", &fd)), ELOOP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_regular_files_are_opened),
		cmocka_unit_test(a_file_that_was_replaced_is_reached_by_its_descriptor),
		cmocka_unit_test(paths_stay_inside_a_root_with_and_without_openat2),
		cmocka_unit_test(magic_links_are_not_followed_inside_a_root),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
