#include <elf.h>
#include <fcntl.h>
#include <sys/auxv.h>

#include "base/numbers.h"
#include "elf/symbols.h"
#include "naming.h"

#define LIBC "/lib/x86_64-linux-gnu/libc.so.6"
#define LOADER "/lib64/ld-linux-x86-64.so.2"

static void build_program(void)
{
	write_text("program.c", "static int hidden(int x) { return x * 3; }\n"
				"int main(int count, char **words) { return hidden(count); }\n");
	SHELL("gcc -Wl,--build-id program.c -o program && strip program -o stripped");
}

static void assert_list_is_readelfs(const char *original, const char *path, bool is_dynamic)
{
	AUTO_FREE char *expected = output_of(
		"readelf -W --sym-base=10 %s %s | awk '/^Symbol table/ { on = /%s/ } "
		"on && $7 ~ /^[0-9]+$/ && $4 !~ /SECTION|TLS/ "
		"{ sub(/@.*/, \"\", $8); print $2, $3, $8 }' | sort -s -k1,1",
		is_dynamic ? "--dyn-syms" : "--syms", original, is_dynamic ? "dynsym" : "symtab");
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(elf_symbols) symbols = { 0 };
	char *rest = expected;

	must(elf_file_open(path, &elf));
	must((is_dynamic ? elf_symbols_add_dynsym : elf_symbols_add_symtab)(&symbols, elf));
	assert_true(symbols.list.count > 0);
	VECTOR_EACH(symbol, &symbols.list) {
		assert_int_equal(symbol->address, strtoull(rest, &rest, 16));
		assert_int_equal(symbol->size, strtoull(rest, &rest, 10));
		rest++;
		assert_string_equal(symbol->name, strsep(&rest, "\n"));
	}
	assert_string_equal(rest, "");
}

static void symbol_lists_match_readelf_with_and_without_section_headers(void **state)
{
	(void)state;
	assert_list_is_readelfs(LIBC, LIBC, true);
	write_text("few.c", "int datum = 1; int one(void) { return 1; } void two(void) {}\n");
	for (int i = 0; i < 4; i++) {
		SHELL("gcc -m%d -Wl,--hash-style=%s -shared -fPIC -nostdlib few.c -o few.so && "
		      "cp few.so bare.so",
		      i & 1 ? 64 : 32, i & 2 ? "gnu" : "sysv");
		drop_section_headers("bare.so", i & 1);
		assert_list_is_readelfs("few.so", "few.so", false);
		assert_list_is_readelfs("few.so", "bare.so", true);
	}
}

static void no_address_takes_a_neighbours_name(void **state)
{
	static const struct {
		uint64_t from, to;
		const char *name;
		uint64_t start; /* Of the FDE, for a nameless range that has one. */
	} ranges[] = {
		{ 0, 8, "outer", 0 },	  { 8, 12, "inner", 0 }, { 12, 24, "outer", 0 },
		{ 24, 40, "lapping", 0 }, { 40, 48, NULL, 0 },	 { 48, 56, "bare", 0 },
		{ 56, 64, "unsized", 0 }, { 64, 72, NULL, 64 },	 { 72, 80, "framed", 0 },
		{ 80, 88, NULL, 0 },	  { 88, 96, "last", 0 }, { 96, 104, NULL, 0 },
	};
	AUTO(subject) file = { 0 };
	uint64_t base;

	(void)state;
	write_text("layout.s", "outer: .skip 8; .size outer, 32\n"
			       "inner: .skip 8; .size inner, 4\n"
			       "label: .skip 8\n"
			       "same_start: lapping: .skip 24; .size lapping, 16\n"
			       "bare: .skip 8\n"
			       "unsized: .skip 8\n"
			       ".cfi_startproc; .skip 8; .cfi_endproc\n"
			       "framed: .cfi_startproc; .skip 8; .cfi_endproc; .skip 8\n"
			       "last: .skip 8\n"
			       "end_of_text:\n"
			       ".section .more, \"ax\"; .skip 8\n");
	SHELL("gcc -shared -nostdlib layout.s -o layout.so");
	subject_open(&file, "./layout.so", -1);
	base = address_of("layout.so", "outer");
	for (size_t i = 0; i < ARRAY_COUNT(ranges); i++)
		for (uint64_t at = ranges[i].from; at < ranges[i].to; at++)
			if (ranges[i].name)
				assert_string_equal(name_at(&file, base + at), ranges[i].name);
			else
				assert_nameless(&file, base + at, "layout.so",
						base + (ranges[i].start ? ranges[i].start : at));
}

static void stripped_code_groups_by_function(void **state)
{
	AUTO(subject) file = { 0 };
	uint64_t hidden, after_start;

	(void)state;
	build_program();
	subject_open(&file, "stripped", -1);
	hidden = address_of("program", "hidden");
	after_start = address_of("program", "deregister_tm_clones");
	assert_nameless(&file, hidden + 5, "stripped", hidden);
	assert_string_equal(name_at(&file, address_of("program", "_start") + 20), "_start");
	assert_nameless(&file, after_start + 1, "stripped", after_start + 1);
}

static void a_debug_file_counts_only_if_its_build_id_matches(void **state)
{
	AUTO(subject) plain = { 0 };
	AUTO(subject) matching = { 0 };
	AUTO(subject) foreign = { 0 };
	AUTO_FD root = open(".", O_PATH | O_CLOEXEC);
	char path[256];
	uint64_t hidden;

	(void)state;
	build_program();
	hidden = address_of("program", "hidden");
	subject_open(&plain, "stripped", root);
	assert_string_equal(plain.warning, "");
	snprintf(path, sizeof(path), "usr/lib/debug/.build-id/%.2s/%s.debug", plain.elf->build_id,
		 plain.elf->build_id + 2);
	SHELL("objcopy --only-keep-debug program debug && install -D debug %s", path);
	subject_open(&matching, "stripped", root);
	assert_string_equal(name_at(&matching, hidden), "hidden");
	SHELL("gcc -Wl,--build-id=0x12345678 program.c -o %s", path);
	subject_open(&foreign, "stripped", root);
	assert_nameless(&foreign, hidden, "stripped", hidden);
	assert_non_null(strstr(foreign.warning, "another build id"));
}

static void glibc_goes_by_its_public_names(void **state)
{
	static const char *const exported[] = {
		"malloc", "free",  "write", "strtol",		"raise", "lseek", "memcmp",
		"fopen",  "clone", "_exit", "__libc_start_main"
	};
	static const char *const internal[] = { "clone3", "start_thread", "_int_malloc" };
	AUTO(subject) libc = { 0 };
	AUTO(subject) loader = { 0 };
	AUTO_PTR(elf_file) debug = NULL;

	(void)state;
	subject_open(&libc, LIBC, -1);
	for (size_t i = 0; i < ARRAY_COUNT(exported); i++)
		assert_string_equal(name_at(&libc, address_of("-D " LIBC, exported[i]) + 1),
				    exported[i]);
	debug = debug_file_find(libc.elf, NULL);
	assert_non_null(debug); /* From libc6-dbg. */
	for (size_t i = 0; i < ARRAY_COUNT(internal); i++)
		assert_string_equal(name_at(&libc, address_of(debug->name, internal[i]) + 1),
				    internal[i]);
	assert_string_equal(name_at(&libc, address_of(debug->name, "__restore_rt") - 1),
			    "__restore_rt");
	/* The entry stub is "mov %rsp,%rdi; call _dl_start". */
	subject_open(&loader, LOADER, -1);
	assert_string_equal(name_at(&loader, loader.elf->entry + 7), "_start");
	assert_string_equal(name_at(&loader, loader.elf->entry + 30), "_dl_start_user");
}

static void the_loaders_entry_is_named_without_its_debug_file(void **state)
{
	AUTO(subject) loader = { 0 };

	(void)state;
	SHELL("objcopy -R .note.gnu.build-id " LOADER " loader 2>&1");
	subject_open(&loader, "loader", -1);
	assert_string_equal(loader.elf->build_id, "");
	assert_string_equal(name_at(&loader, loader.elf->entry + 30), "_start");
}

static void mangled_names_are_kept_beside_the_readable_ones(void **state)
{
	AUTO(subject) file = { 0 };
	uint64_t address;

	(void)state;
	write_text("box.cc", "template <class T> struct box { T get(int) { return 0; } };\n"
			     "template struct box<long>;\n");
	SHELL("g++ -shared -nostdlib box.cc -o box.so");
	subject_open(&file, "box.so", -1);
	address = address_of("box.so", "_ZN3boxIlE3getEi");
	assert_string_equal(name_at(&file, address), "box<>::get");
	assert_string_equal(file.found.frames[0].linkage_name, "_ZN3boxIlE3getEi");
}

static void the_running_vdso_has_names(void **state)
{
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);
	struct bytes image = { (const uint8_t *)header,
			       header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) };
	AUTO(subject) vdso = { 0 };
	FILE *copy = fopen("vdso", "we");

	(void)state;
	assert_int_equal(fwrite(image.data, image.size, 1, copy), 1);
	assert_int_equal(fclose(copy), 0);
	must(elf_file_of_bytes(image, "[vdso]", &vdso.elf));
	must(namer_create(vdso.elf, NULL, NULL, &vdso.namer));
	assert_string_equal(name_at(&vdso, address_of("-D vdso", "clock_gettime")),
			    "__vdso_clock_gettime");
}

static void only_the_vdso_lends_a_name_to_the_target_of_a_jump(void **state)
{
	AUTO(subject) vdso = { 0 };
	AUTO(subject) other = { 0 };
	uint64_t worker;

	(void)state;
	write_text("jump.s",
		   "worker: .cfi_startproc; .skip 200; .cfi_endproc\n"
		   ".globl __vdso_time; .type __vdso_time, @function\n"
		   "__vdso_time: endbr64; jmp worker; .size __vdso_time, . - __vdso_time\n");
	SHELL("for name in linux-vdso other; do "
	      "gcc -shared -nostdlib -Wl,-soname,$name.so.1 jump.s -o full && "
	      "strip full -o $name || exit; done");
	worker = address_of("full", "worker");
	subject_open(&vdso, "linux-vdso", -1);
	subject_open(&other, "other", -1);
	assert_string_equal(name_at(&vdso, worker + 199), "__vdso_time");
	assert_nameless(&other, worker + 199, "other", worker);
}

static void a_damaged_table_costs_only_its_own_names(void **state)
{
	AUTO(subject) whole = { 0 };
	AUTO(subject) damaged = { 0 };
	const struct elf_section *names;
	uint64_t hidden;

	(void)state;
	build_program();
	SHELL("gcc -rdynamic program.c -o exporting");
	subject_open(&whole, "exporting", -1);
	names = elf_find_section(whole.elf, ".strtab");
	hidden = address_of("exporting", "hidden");
	SHELL("cp exporting damaged && tr '\\0' x </dev/zero | "
	      "dd of=damaged bs=1 seek=%" PRIu64 " count=%" PRIu64 " conv=notrunc status=none",
	      names->offset, names->size);
	subject_open(&damaged, "damaged", -1);
	assert_non_null(strstr(damaged.warning, "damaged: .symtab"));
	assert_string_equal(name_at(&damaged, address_of("exporting", "main")), "main");
	assert_nameless(&damaged, hidden, "damaged", hidden);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(symbol_lists_match_readelf_with_and_without_section_headers),
		cmocka_unit_test(no_address_takes_a_neighbours_name),
		cmocka_unit_test(stripped_code_groups_by_function),
		cmocka_unit_test(a_debug_file_counts_only_if_its_build_id_matches),
		cmocka_unit_test(glibc_goes_by_its_public_names),
		cmocka_unit_test(the_loaders_entry_is_named_without_its_debug_file),
		cmocka_unit_test(mangled_names_are_kept_beside_the_readable_ones),
		cmocka_unit_test(the_running_vdso_has_names),
		cmocka_unit_test(only_the_vdso_lends_a_name_to_the_target_of_a_jump),
		cmocka_unit_test(a_damaged_table_costs_only_its_own_names),
	};

	return cmocka_run_group_tests(tests, workbench_enter, workbench_leave);
}
