#include <elfutils/libdwelf.h>
#include <errno.h>
#include <zlib.h>

#include "system_files.h"

TEST(the_build_id_is_the_one_libdw_finds_even_without_sections)
{
	AUTO_PTR(elf_file) elf = open_or_skip(LOADER);
	AUTO(elf_data) image = image_of(elf);
	AUTO_PTR(elf_file) damaged = NULL;
	Elf *theirs = elf_version(EV_CURRENT) ? elf_begin(elf->fd, ELF_C_READ, NULL) : NULL;
	const void *id;
	char expected[41];

	require(dwelf_elf_gnu_build_id(theirs, &id) == 20);
	for (size_t i = 0; i < 20; i++)
		snprintf(expected + 2 * i, 3, "%02x", ((const uint8_t *)id)[i]);
	elf_end(theirs);
	assert_string_equal(elf->build_id, expected);
	assert_ptr_equal(elf->arch, arch_of_host());

	header_of(&image)->e_shoff = image.size - 8;
	damaged = open_image(&image);
	assert_int_equal(damaged->sections.count, 0);
	assert_string_equal(damaged->build_id, expected);
}

TEST(extended_numbers_come_from_section_zero)
{
	AUTO_PTR(elf_file) elf = open_or_skip(LOADER);
	AUTO(elf_data) image = image_of(elf);
	AUTO_PTR(elf_file) extended = NULL;
	Elf64_Ehdr *header = header_of(&image);

	*section_headers_of(&image) = (Elf64_Shdr){ .sh_size = header->e_shnum,
						    .sh_link = header->e_shstrndx,
						    .sh_info = header->e_phnum };
	header->e_shnum = 0;
	header->e_shstrndx = SHN_XINDEX;
	header->e_phnum = PN_XNUM;
	extended = open_image(&image);
	assert_int_equal(extended->segments.count, elf->segments.count);
	assert_int_equal(extended->sections.count, elf->sections.count);
	assert_non_null(elf_find_section(extended, ".text"));
}

TEST(a_32_bit_file_lists_its_parts_but_has_no_architecture)
{
	struct small {
		Elf32_Ehdr header;
		Elf32_Phdr segment;
		Elf32_Shdr sections[2];
		char names[4];
	} file = {
		{ ELFMAG "\1\1\1", ET_EXEC, EM_X86_64, .e_entry = 0x1004,
		  .e_phoff = offsetof(struct small, segment),
		  .e_shoff = offsetof(struct small, sections), .e_phentsize = sizeof(Elf32_Phdr),
		  .e_phnum = 1, .e_shentsize = sizeof(Elf32_Shdr), .e_shnum = 2, .e_shstrndx = 1 },
		{ PT_LOAD, 1, 0x1000, .p_filesz = 3, .p_memsz = 9, .p_flags = PF_X },
		{ [1] = { 1, SHT_STRTAB, .sh_offset = offsetof(struct small, names),
			  .sh_size = 4 } },
		"\0.s",
	};
	AUTO_PTR(elf_file) elf =
		open_image(&(struct elf_data){ (uint8_t *)&file, .size = sizeof file });
	AUTO(elf_data) data = { 0 };

	assert_null(elf->arch);
	assert_int_equal(elf->entry, 0x1004);
	assert_int_equal(elf->segments.items[0].flags, PF_X);
	assert_non_null(elf_find_section(elf, ".s"));
	assert_succeeds(elf_read_address(elf, 0x1001, 100, &data));
	assert_string_equal(data.data, "LF");
	assert_fails_with(elf_read_address(elf, 0x1003, 1, &data),
			  "no segment holds address 0x1003");
}

TEST(what_cannot_be_opened_says_why)
{
	AUTO_PTR(elf_file) sound = open_or_skip(LOADER);
	AUTO(elf_data) image = image_of(sound);
	struct elf_file *elf = NULL;
	struct error *error = elf_file_of_bytes(BYTES('#', '!'), "script", &elf);

	require(error);
	assert_int_equal(error->code, ENOEXEC);
	assert_fails_with(error, "script: not an ELF file");
	assert_fails_with(elf_file_open(LIBRARIES, &elf), "not a regular file");
	assert_fails_with(elf_file_open(LOADER ".absent", &elf), "No such file");
	assert_fails_with(elf_file_of_bytes((struct bytes){ image.data, 40 }, "x", &elf),
			  "ends inside its header");
	assert_fails_with(elf_file_of_bytes((struct bytes){ image.data, 100 }, "x", &elf),
			  "program headers");
	image.data[EI_DATA] = ELFDATA2MSB;
	assert_fails_with(elf_file_of_bytes(elf_data_bytes(&image), "x", &elf), "big-endian");
	assert_null(elf);
}

TEST(a_file_that_shrinks_gives_an_error)
{
	AUTO_PTR(elf_file) sound = open_or_skip(LOADER);
	AUTO(elf_data) image = image_of(sound);
	AUTO_PTR(elf_file) elf = open_image(&image);
	char bytes[8];

	assert_fails_with(elf_read(elf, UINT64_MAX - 2, bytes, sizeof bytes), "past its end");
	assert_int_equal(ftruncate(elf->fd, 100), 0);
	assert_fails_with(elf_read(elf, 96, bytes, sizeof bytes), "has shrunk");
}

/* Reads "hello", compressed behind `header`, as a section. */
static struct error *inflate_hello(struct bytes header, const char *name, uint64_t flags)
{
	AUTO_PTR(elf_file) sound = open_or_skip(LOADER);
	AUTO(elf_data) image = image_of(sound);
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(elf_data) data = { 0 };
	struct elf_section section = { name, SHT_PROGBITS, .flags = flags, .offset = 0x4000 };
	uLongf size = 100;

	memcpy(image.data + section.offset, header.data, header.size);
	assert_int_equal(compress(image.data + section.offset + header.size, &size,
				  (const Bytef *)"hello", 5),
			 Z_OK);
	section.size = header.size + size;
	elf = open_image(&image);
	TRY(elf_read_section(elf, &section, &data));
	assert_string_equal(data.data, "hello");
	return NULL;
}

static struct error *inflate_with(uint32_t method, uint64_t size)
{
	Elf64_Chdr header = { .ch_type = method, .ch_size = size };

	return inflate_hello((struct bytes){ (uint8_t *)&header, sizeof header }, ".debug_x",
			     SHF_COMPRESSED);
}

TEST(compressed_sections_inflate_to_their_stated_size)
{
	assert_succeeds(inflate_with(ELFCOMPRESS_ZLIB, 5));
	assert_succeeds(
		inflate_hello(BYTES('Z', 'L', 'I', 'B', 0, 0, 0, 0, 0, 0, 0, 5), ".zdebug_x", 0));
	assert_fails_with(inflate_with(ELFCOMPRESS_ZLIB, 4), "damaged compressed data");
	assert_fails_with(inflate_with(ELFCOMPRESS_ZLIB, 6), "damaged compressed data");
	assert_fails_with(inflate_with(ELFCOMPRESS_ZLIB, 1 << 29), "damaged compression header");
	assert_fails_with(inflate_with(9, 5), "not with zlib");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_build_id_is_the_one_libdw_finds_even_without_sections),
		cmocka_unit_test(extended_numbers_come_from_section_zero),
		cmocka_unit_test(a_32_bit_file_lists_its_parts_but_has_no_architecture),
		cmocka_unit_test(what_cannot_be_opened_says_why),
		cmocka_unit_test(a_file_that_shrinks_gives_an_error),
		cmocka_unit_test(compressed_sections_inflate_to_their_stated_size),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
