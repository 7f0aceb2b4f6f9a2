/* The proof that attach makes of its own output, and its reading of damaged headers. */
#include <fcntl.h>
#include <stddef.h>
#include <sys/mman.h>

#include "attach/convert.h"
#include "attach/prove.h"
#include "checks.h"

#define SUBJECT "/bin/true"

static struct error *convert(struct conversion *conversion, struct elf_file **converted)
{
	AUTO_FD fd = memfd_create("converted", MFD_CLOEXEC);
	uint64_t size;

	TRY(conversion_prepare(conversion));
	TRY(conversion_write(conversion, fd, &size));
	return elf_file_create(take_fd(&fd), "converted", converted);
}

static void flip(const struct elf_file *elf, uint64_t offset, uint8_t bits)
{
	uint8_t byte;

	assert_succeeds(elf_read(elf, offset, &byte, 1));
	byte ^= bits;
	assert_int_equal(pwrite(elf->fd, &byte, 1, (off_t)offset), 1);
}

static void assert_noticed(const struct conversion *conversion, const struct elf_file *converted,
			   uint64_t offset)
{
	struct error *error;

	flip(converted, offset, 8);
	error = prove_same_program(conversion->elf, &conversion->headers, converted);
	if (!error)
		fail_msg("a change at offset %#zx went unnoticed", (size_t)offset);
	error_destroy(error);
	flip(converted, offset, 8);
}

TEST(proof_notices_a_changed_bit)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO_PTR(elf_file) converted = NULL;
	AUTO(conversion) conversion = { .options.version = 3 };

	assert_succeeds(elf_file_open(SUBJECT, &elf));
	conversion.elf = elf;
	assert_succeeds(convert(&conversion, &converted));
	VECTOR_EACH(section, &converted->sections) {
		if (!section->size || section->type == SHT_NOBITS || section->type == SHT_SYMTAB ||
		    !strcmp(section->name, ".sframe") || !strcmp(section->name, ".shstrtab"))
			continue;
		assert_noticed(&conversion, converted, section->offset);
		assert_noticed(&conversion, converted, section->offset + section->size - 1);
	}
	for (size_t i = 0; i < converted->segments.count; i++) {
		uint32_t type = converted->segments.items[i].type;
		uint64_t header = sizeof(Elf64_Ehdr) + i * sizeof(Elf64_Phdr);

		if (type == PT_LOAD || type == PT_INTERP || type == PT_NOTE || type == PT_PHDR)
			assert_noticed(&conversion, converted,
				       header + offsetof(Elf64_Phdr, p_vaddr));
	}
	assert_succeeds(prove_same_program(elf, &conversion.headers, converted));
}

/* Whether the file, as it is now, is converted. */
static bool converts(const struct elf_file *copy)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO_PTR(elf_file) converted = NULL;
	AUTO(conversion) conversion = { .options.version = 3 };
	struct error *error = elf_file_create(fcntl(copy->fd, F_DUPFD_CLOEXEC, 0), "damaged", &elf);

	conversion.elf = elf;
	error = error ?: convert(&conversion, &converted);
	error_destroy(error);
	if (converted)
		assert_in_range(converted->size, 1, 100 * elf->size);
	return converted;
}

TEST(damaged_headers_are_refused_or_harmless)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO_PTR(elf_file) copy = NULL;
	AUTO(elf_data) image = { 0 };
	AUTO(headers) headers = { 0 };
	size_t counts[2] = { 0 };

	assert_succeeds(elf_file_open(SUBJECT, &elf));
	assert_succeeds(headers_read(elf, &headers));
	assert_succeeds(elf_read_range(elf, 0, elf->size, &image));
	assert_succeeds(elf_file_of_bytes(elf_data_bytes(&image), "copy", &copy));
	for (uint64_t offset = 0; offset < elf->size; offset++) {
		uint8_t bit = (uint8_t)(1 << offset % 7);

		if (offset >= headers_table_end(&headers) && offset < headers.file.e_shoff)
			continue;
		flip(copy, offset, bit);
		counts[converts(copy)]++;
		flip(copy, offset, bit);
	}
	assert_true(counts[false] > 100 && counts[true] > 100);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(proof_notices_a_changed_bit),
		cmocka_unit_test(damaged_headers_are_refused_or_harmless),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
