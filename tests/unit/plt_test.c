#include "base/numbers.h"
#include "naming.h"

/* A function whose address is taken goes in .plt.got, with the linkers that make one. */
static const char program[] = "void *volatile kept;\n"
			      "int first(void), second(void), taken(void);\n"
			      "static int chosen(void) { return 1; }\n"
			      "static void *choose(void) { return chosen; }\n"
			      "__attribute__((visibility(\"hidden\"), ifunc(\"choose\")))\n"
			      "int indirect(void);\n"
			      "int calls(void) {\n"
			      "	kept = taken;\n"
			      "	int sum = first(); sum += second(); sum += taken();\n"
			      "	return sum + indirect();\n"
			      "}\n";
static const char *const callees[] = { "first@plt", "second@plt", "taken@plt", "indirect@plt" };

/* Checks the first `count` calls that `original` makes, against the names that `path` gives. */
static void assert_calls_are_named(const char *original, const char *path, size_t count)
{
	AUTO_FREE char *targets = output_of("llvm-objdump -d --disassemble-symbols=calls %s | "
					    "sed -En 's/.*\\t(callq|bl)\\t(0x[0-9a-f]+).*/\\2/p'",
					    original);
	AUTO(subject) file = { 0 };
	char *rest = targets;

	subject_open(&file, path, -1);
	for (size_t i = 0; i < count; i++) {
		uint64_t stub = strtoull(rest, &rest, 16);

		assert_string_equal(name_at(&file, stub), callees[i]);
		assert_string_equal(name_at(&file, stub + 7), callees[i]);
	}
	assert_string_equal(file.warning, "");
}

static void stubs_of_every_linker_are_named(void **state)
{
	static const char *const commands[] = {
		"gcc -fuse-ld=bfd",
		"gcc -fuse-ld=bfd -Wl,-z,now",
		"gcc -fuse-ld=bfd -Wl,-z,ibtplt",
		"gcc -fuse-ld=gold",
		"gcc -fuse-ld=lld",
		"gcc -fuse-ld=lld -fcf-protection -Wl,-z,force-ibt",
		"gcc -fuse-ld=mold",
		"clang -fuse-ld=lld --target=aarch64-linux-gnu",
		"clang -fuse-ld=lld --target=aarch64-linux -mbranch-protection=bti -Wl,-z,pac-plt",
	};

	(void)state;
	write_text("calls.c", program);
	for (size_t i = 0; i < ARRAY_COUNT(commands); i++) {
		SHELL("%s -shared -fPIC -nostdlib calls.c -o calls.so 2>&1 && cp calls.so bare.so",
		      commands[i]);
		/* For arm64, clang calls the indirect function through a register. */
		assert_calls_are_named("calls.so", "calls.so",
				       ARRAY_COUNT(callees) - !!strstr(commands[i], "aarch64"));
		drop_section_headers("bare.so", true);
		assert_calls_are_named("calls.so", "bare.so", 2);
	}
}

static void stubs_of_a_static_program_are_named(void **state)
{
	(void)state;
	write_text("static.c", "static int one(void) { return 1; }\n"
			       "static void *choose(void) { return one; }\n"
			       "int first(void) __attribute__((ifunc(\"choose\")));\n"
			       "int calls(void) { return first(); }\n"
			       "int main(void) { return calls(); }\n");
	SHELL("gcc -static static.c -o static");
	assert_calls_are_named("static", "static", 1);
}

static void the_lazy_half_of_a_stub_is_named_and_the_header_is_not(void **state)
{
	AUTO(subject) file = { 0 };
	uint64_t lazy;

	(void)state;
	write_text("one.c", "int first(void); int calls(void) { return first(); }\n");
	SHELL("gcc -Wl,-z,ibtplt -shared -fPIC -nostdlib -s one.c -o split.so");
	subject_open(&file, "split.so", -1);
	assert_non_null(elf_find_section(file.elf, ".plt.sec"));
	lazy = elf_find_section(file.elf, ".plt")->address;
	for (uint64_t offset = 16; offset < 32; offset++)
		assert_string_equal(name_at(&file, lazy + offset), "first@plt");
	assert_nameless(&file, lazy + 15, "split.so", lazy);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(stubs_of_every_linker_are_named),
		cmocka_unit_test(stubs_of_a_static_program_are_named),
		cmocka_unit_test(the_lazy_half_of_a_stub_is_named_and_the_header_is_not),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
