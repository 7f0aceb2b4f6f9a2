#include "rows/code/fatal.h"

#include <elf.h>

#include "base/numbers.h"
#include "elf/dynamic.h"

static bool is_fatal(const char *name)
{
	static const char *const names[] = {
		"abort",
		"exit",
		"_exit",
		"_Exit",
		"quick_exit",
		"err",
		"errx",
		"verr",
		"verrx",
		"longjmp",
		"_longjmp",
		"siglongjmp",
		"__longjmp_chk",
		"pthread_exit",
		"thrd_exit",
		"__assert_fail",
		"__assert_perror_fail",
		"__assert",
		"__chk_fail",
		"__fortify_fail",
		"__stack_chk_fail",
		"__libc_fatal",
		"__libc_start_main",
		"__pthread_unwind_next",
		"_Unwind_Resume",
		"__cxa_throw",
		"__cxa_rethrow",
		"__cxa_bad_cast",
		"__cxa_bad_typeid",
		"__cxa_call_unexpected",
		"__cxa_call_terminate",
		"__cxa_throw_bad_array_new_length",
		"_ZSt9terminatev",
	};

	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		if (name[0] == names[i][0] && !strcmp(name, names[i]))
			return true;
	/* std::__throw_length_error() and its kin, and std::__glibcxx_assert_fail(). */
	if (strncmp(name, "_ZSt", 4) != 0)
		return false;
	name += 4 + strspn(name + 4, "0123456789");
	return !strncmp(name, "__throw_", 8) || !strncmp(name, "__glibcxx_assert_fail", 21);
}

static struct error *check_import(const struct elf_file *elf, const struct elf_dynamic *dynamic,
				  uint64_t symbol, bool *fatal)
{
	AUTO(elf_data) entry = { 0 };
	AUTO(elf_data) name = { 0 };
	struct reader reader;

	TRY(elf_read_address(elf, dynamic->symbols + symbol * sizeof(Elf64_Sym), 4, &entry));
	reader = reader_of(elf_data_bytes(&entry), ".dynsym");
	TRY(elf_dynamic_name(elf, dynamic, reader_u32(&reader), &name));
	*fatal = is_fatal((const char *)name.data);
	return NULL;
}

static struct error *add_imports(const struct elf_file *elf, const struct elf_dynamic *dynamic,
				 uint64_t address, uint64_t size, struct map *addresses)
{
	AUTO(elf_data) table = { 0 };
	struct reader reader;

	if (!address || !size)
		return NULL;
	TRY(elf_read_address(elf, address, size, &table));
	reader = reader_of(elf_data_bytes(&table), "relocations");
	while (reader_left(&reader) >= sizeof(Elf64_Rela)) {
		uint64_t slot = reader_u64(&reader), info = reader_u64(&reader);
		bool fatal = false;

		reader_take(&reader, 8);
		if (ELF64_R_TYPE(info) == R_X86_64_JUMP_SLOT ||
		    ELF64_R_TYPE(info) == R_X86_64_GLOB_DAT ||
		    ELF64_R_TYPE(info) == R_AARCH64_JUMP_SLOT ||
		    ELF64_R_TYPE(info) == R_AARCH64_GLOB_DAT)
			TRY(check_import(elf, dynamic, ELF64_R_SYM(info), &fatal));
		if (fatal)
			TRY(map_put(addresses, slot, NULL));
	}
	return NULL;
}

struct error *fatal_functions_find(const struct elf_file *elf, const struct elf_symbols *symbols,
				   struct map *addresses)
{
	struct elf_dynamic dynamic;
	uint64_t relative;

	VECTOR_EACH(symbol, &symbols->list)
		if (symbol->is_code && is_fatal(symbol->name))
			TRY(map_put(addresses, symbol->address, NULL));
	TRY(elf_dynamic_read(elf, &dynamic));
	TRY(add_imports(elf, &dynamic, dynamic.plt_relocations, dynamic.plt_relocations_size,
			addresses));
	relative = MIN(dynamic.relative_count * sizeof(Elf64_Rela), dynamic.relocations_size);
	return add_imports(elf, &dynamic, dynamic.relocations + relative,
			   dynamic.relocations_size - relative, addresses);
}
