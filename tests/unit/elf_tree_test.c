#include "elf/tree.h"

#include "workbench.h"

static struct error *note_file(void *log, const struct tree_file *file)
{
	struct stat status;

	assert_int_equal(fstatat(file->directory, file->name, &status, 0), 0);
	assert_int_equal(status.st_ino, file->status.st_ino);
	fprintf(log, "%s ", file->elf->name);
	return strstr(file->name, "refused") ? error_new("refused") : NULL;
}

static void note_failure(void *log, const char *path, struct error *error)
{
	fprintf(log, "!%s ", path);
	error_destroy(error);
}

static void assert_visits(const char *path, bool every_name, const char *expected)
{
	AUTO(elf_tree) tree = { note_file, note_failure, .visits_every_name = every_name };
	AUTO_FREE char *text = NULL;
	size_t size = 0;

	tree.context = open_memstream(&text, &size);
	elf_tree_walk(&tree, path);
	assert_int_equal(fclose(tree.context), 0);
	assert_string_equal(text, expected);
}

static void assert_walk(const char *path, const char *expected)
{
	assert_visits(path, false, expected);
}

static void files_come_sorted_and_once(void **state)
{
	(void)state;
	SHELL("mkdir -p s/b && for f in s/c s/b/z s/a s/B; do cp /bin/true $f; done && ln s/a s/d");
	assert_walk("s/", "s/B s/a s/b/z s/c ");
	assert_visits("s/", true, "s/B s/a s/b/z s/c s/d ");
}

static void links_and_what_is_not_elf_are_passed_over_unless_named(void **state)
{
	(void)state;
	SHELL("mkdir l && cd l && ln -s /bin/true file && ln -s /bin dir && ln -s . loop && "
	      "mkfifo fifo && echo some text >text && touch empty");
	assert_walk("l", "");
	assert_walk("l/file", "l/file ");
	assert_walk("l/fifo", "!l/fifo ");
	assert_walk("l/text", "!l/text ");
	assert_walk("l/absent", "!l/absent ");
	assert_walk("/proc/self", "");
}

static void a_failure_does_not_stop_the_walk(void **state)
{
	(void)state;
	SHELL("mkdir f && head -c 70 /bin/true >f/cut && cp /bin/true f/refused && "
	      "cp /bin/true f/whole");
	assert_walk("f", "!f/cut f/refused !f/refused f/whole ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_come_sorted_and_once),
		cmocka_unit_test(links_and_what_is_not_elf_are_passed_over_unless_named),
		cmocka_unit_test(a_failure_does_not_stop_the_walk),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
