#include "naming.h"

static void open_kernel(struct subject *subject, const char *text)
{
	if (text)
		write_text("kallsyms", text);
	must(namer_create_kernel(text ? "kallsyms" : "absent",
				 &(struct warnings){ subject_warn, subject }, &subject->namer));
}

static void functions_end_where_the_kernel_or_their_module_does(void **state)
{
	AUTO(subject) kernel = { 0 };

	(void)state;
	open_kernel(&kernel, "0000000000001000 A cpu_debug_store\n"
			     "ffffffff81000000 T _stext\n"
			     "ffffffff81000000 t startup_64\n"
			     "ffffffff81000100 T __sched_text_start\n"
			     "ffffffff81000100 t __schedule\n"
			     "ffffffff81002000 t __do_sys_getpid\n"
			     "ffffffff81002000 T __x64_sys_getpid\n"
			     "not a symbol\n"
			     "ffffffff81002100 T _etext\n"
			     "ffffffff81003000 D jiffies\n"
			     "ffffffffc0002000 t ext4_last\t[ext4]\n"
			     "ffffffffc0000000 t ext4_first\t[ext4]\n"
			     "ffffffffc0100000 t bpf_prog_0123456789abcdef_walk\t[bpf]\n");
	assert_string_equal(kernel.warning, "");
	assert_string_equal(name_at(&kernel, 0xffffffff81000000), "startup_64");
	assert_string_equal(name_at(&kernel, 0xffffffff81001fff), "__schedule");
	assert_string_equal(name_at(&kernel, 0xffffffff81002000), "__x64_sys_getpid");
	assert_null(kernel.found.module);
	assert_string_equal(name_at(&kernel, 0xffffffffc0001fff), "ext4_first");
	assert_string_equal(name_at(&kernel, 0xffffffffc0002010), "ext4_last");
	assert_string_equal(kernel.found.module, "ext4");
	assert_string_equal(name_at(&kernel, 0xffffffffc0103000), "bpf_prog_0123456789abcdef_walk");
	for (const uint64_t *address =
		     (const uint64_t[]){ 0x1000, 0xffffffff81002100, 0xffffffff81003008,
					 0xffffffffc0008000, 0xffffffffc0200000, 0 };
	     *address; address++)
		assert_nameless(&kernel, *address, "kernel", *address);
}

static void lines_that_straddle_reads_are_kept(void **state)
{
	AUTO(subject) kernel = { 0 };
	AUTO_FREE char *text = output_of("seq -f 'ffffffff8%%06g0 T function_%%%%d' 0 29999 | "
					 "awk '{ printf $0 \"\\n\", NR - 1 }'");

	(void)state;
	open_kernel(&kernel, text);
	for (int i = 0; i < 30000; i++) {
		char address[32], expected[32];

		snprintf(address, sizeof(address), "ffffffff8%06d8", i);
		snprintf(expected, sizeof(expected), "function_%d", i);
		assert_string_equal(name_at(&kernel, strtoull(address, NULL, 16)), expected);
	}
}

static void hidden_addresses_or_no_file_give_a_warning_and_no_names(void **state)
{
	AUTO(subject) hidden = { 0 };
	AUTO(subject) absent = { 0 };

	(void)state;
	open_kernel(&hidden, "0000000000000000 T one\n0000000000000000 t two\t[ext4]\n");
	assert_non_null(strstr(hidden.warning, "kptr_restrict"));
	assert_nameless(&hidden, 0xffffffff81000000, "kernel", 0xffffffff81000000);
	open_kernel(&absent, NULL);
	assert_non_null(strstr(absent.warning, "absent: No such file"));
	assert_nameless(&absent, 1, "kernel", 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(functions_end_where_the_kernel_or_their_module_does),
		cmocka_unit_test(lines_that_straddle_reads_are_kept),
		cmocka_unit_test(hidden_addresses_or_no_file_give_a_warning_and_no_names),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
