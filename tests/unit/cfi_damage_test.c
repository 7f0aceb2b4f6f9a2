/* A real library with its headers removed, or one entry damaged, against the same library whole. */
#include <dwarf.h>

#include "rows/cfi/cfi.h"
#include "system_files.h"

enum loss {
	LOSE_SECTIONS = 1,
	LOSE_SEARCH_TABLE = 2,
	LOSS_COMBINATIONS = 4,
};

struct subject {
	struct elf_file *elf;
	struct row_set rows;
	const struct elf_section *eh_frame;
	struct elf_data image;
};

static void subject_deinit(struct subject *subject)
{
	elf_file_destroy(subject->elf);
	row_set_deinit(&subject->rows);
	elf_data_deinit(&subject->image);
}

static void subject_init(struct subject *subject, unsigned losses)
{
	Elf64_Ehdr *header;
	Elf64_Phdr *segments;

	subject->elf = open_or_skip(LOADER);
	assert_succeeds(cfi_read_eh_frame(subject->elf, &subject->rows, NULL));
	subject->eh_frame = elf_find_section(subject->elf, ".eh_frame");
	require(subject->eh_frame && subject->rows.rows.count);
	subject->image = image_of(subject->elf);
	header = header_of(&subject->image);
	segments = (Elf64_Phdr *)(subject->image.data + header->e_phoff);
	if (losses & LOSE_SECTIONS)
		header->e_shoff = header->e_shnum = header->e_shstrndx = 0;
	for (size_t i = 0; i < header->e_phnum; i++)
		if (losses & LOSE_SEARCH_TABLE && segments[i].p_type == PT_GNU_EH_FRAME)
			segments[i].p_type = PT_NULL;
}

/* The words of an FDE: its length, CIE pointer, address and size. */
static uint32_t *fde_words(const struct subject *subject, unsigned index)
{
	uint32_t *words = (uint32_t *)(subject->image.data + subject->eh_frame->offset);

	while (!words[1] || index--)
		words += 1 + words[0] / 4;
	return words;
}

/* How many functions the image has lost. Any row that it has must be right. */
static size_t count_lost(const struct subject *subject, struct heard *heard)
{
	AUTO_PTR(elf_file) elf = open_image(&subject->image);
	AUTO(row_set) rows = { 0 };
	size_t lost = 0, kept = 0;

	assert_succeeds(cfi_read_eh_frame(elf, &rows, &(struct warnings){ hear, heard }));
	VECTOR_EACH(sound, &subject->rows.rows) {
		const struct row *row = row_set_find(&rows, sound->start);

		if (!row) {
			lost += sound->starts_function;
			continue;
		}
		assert_int_equal(row->size, sound->size);
		assert_memory_equal(row_set_rule(&rows, row->rule),
				    row_set_rule(&subject->rows, sound->rule), sizeof(struct rule));
		kept++;
	}
	assert_int_equal(kept, rows.rows.count);
	return lost;
}

static void assert_one_is_lost(const struct subject *subject, const char *problem)
{
	struct heard heard = { 0 };

	assert_int_equal(count_lost(subject, &heard), 1);
	assert_int_equal(heard.count, 1);
	assert_contains(heard.last, "copy: .eh_frame+0x");
	assert_contains(heard.last, problem);
	assert_contains(heard.last, "; 1 of ");
}

TEST(all_rows_are_found_whatever_headers_are_left)
{
	for (unsigned losses = 0; losses < LOSS_COMBINATIONS; losses++) {
		AUTO(subject) subject = { 0 };
		struct heard heard = { 0 };

		subject_init(&subject, losses);
		assert_int_equal(count_lost(&subject, &heard), 0);
		assert_string_equal(heard.last, "");
	}
}

TEST(a_wrong_section_header_gives_way_to_the_segments)
{
	AUTO(subject) subject = { 0 };

	subject_init(&subject, 0);
	section_headers_of(&subject.image)[subject.eh_frame - subject.elf->sections.items]
		.sh_offset += 64;
	assert_int_equal(count_lost(&subject, &(struct heard){ 0 }), 0);
}

TEST(a_damaged_length_costs_one_function)
{
	for (unsigned losses = 0; losses < LOSS_COMBINATIONS; losses++) {
		AUTO(subject) subject = { 0 };

		subject_init(&subject, losses);
		for (unsigned index = 20; index < 60; index++) {
			uint32_t *fde = fde_words(&subject, index), length = fde[0];
			uint32_t with_next = length + 4 + fde[1 + length / 4];
			const uint32_t wrong[] = { 0,	      2,	  12,	     length + 8,
						   with_next, 0x7fffffff, UINT32_MAX };

			for (size_t i = 0; i < ARRAY_COUNT(wrong); i++) {
				fde[0] = wrong[i];
				assert_one_is_lost(&subject, "");
			}
			fde[0] = length;
		}
	}
}

TEST(a_damaged_field_costs_one_function)
{
	for (unsigned losses = 0; losses < LOSS_COMBINATIONS; losses++) {
		AUTO(subject) subject = { 0 };
		uint32_t *fde, cie_pointer;

		subject_init(&subject, losses);
		fde = fde_words(&subject, 30);
		cie_pointer = fde[1];
		fde[1] = 0x7fffffff;
		assert_one_is_lost(&subject, "CIE pointer leaves the section");
		fde[1] = 4;
		assert_one_is_lost(&subject, "CIE pointer leads to no CIE");
		fde[1] = cie_pointer;
		fde[3] = 0x7fffffff;
		assert_one_is_lost(&subject, "FDE covers more than its segment");
	}
}

TEST(the_search_table_exposes_a_moved_fde_and_bounds_an_overwritten_one)
{
	AUTO(subject) subject = { 0 };
	uint32_t *fde;

	subject_init(&subject, 0);
	fde = fde_words(&subject, 30);
	fde[2] += fde[3] + 20;
	assert_one_is_lost(&subject, "not the one in .eh_frame_hdr");
	memset(fde, 0xa5, fde[0] + 4);
	assert_one_is_lost(&subject, "impossible length");
}

TEST(debug_frame_gives_rows_and_adds_to_the_functions)
{
	AUTO(subject) subject = { 0 };
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(row_set) rows = { 0 };
	AUTO(function_ranges) functions = { 0 };
	const struct elf_section *donor;
	const struct row *first;
	Elf64_Shdr *headers, *header;
	struct {
		uint32_t cie_length, cie_id;
		uint8_t cie[8];
		uint32_t fde_length, cie_pointer;
		uint64_t start, size;
	} frame = { 12, UINT32_MAX, { 1, 0, 1, 0x78, 16, DW_CFA_def_cfa, 3, 40 }, 20, .size = 1 };

	subject_init(&subject, 0);
	first = &subject.rows.rows.items[0];
	frame.start = first->start + 1;
	donor = elf_find_section(subject.elf, ".eh_frame_hdr");
	require(donor);
	headers = section_headers_of(&subject.image);
	header = &headers[donor - subject.elf->sections.items];
	header->sh_size = sizeof frame;
	memcpy(subject.image.data + donor->offset, &frame, sizeof frame);
	memcpy(subject.image.data + headers[header_of(&subject.image)->e_shstrndx].sh_offset +
		       header->sh_name,
	       ".debug_frame", sizeof ".debug_frame");
	elf = open_image(&subject.image);

	assert_succeeds(cfi_read_debug_frame(elf, &rows, NULL));
	require(rows.rows.count == 1);
	assert_int_equal(row_set_rule(&rows, rows.rows.items[0].rule)->cfa.offset, 40);
	assert_succeeds(cfi_read_functions(elf, &functions));
	require(functions.ranges.count > 2);
	assert_int_equal(functions.ranges.items[0].end, frame.start);
	assert_int_equal(functions.ranges.items[1].end, frame.start + 1);
}

TEST(an_indirect_pointer_is_read_from_the_file)
{
	AUTO_PTR(elf_file) elf = open_or_skip(LOADER);
	struct cfi_section section = { .elf = elf };
	struct reader reader =
		reader_of(BYTES(offsetof(Elf64_Ehdr, e_entry), 0xff, 0xff, 0xff, 0x7f), "x");
	const uint8_t encoding = DW_EH_PE_indirect | DW_EH_PE_uleb128;
	uint64_t pointer = 0;

	assert_true(cfi_read_pointer(&section, &reader, encoding, 0, &pointer));
	assert_int_equal(pointer, elf->entry);
	assert_false(cfi_read_pointer(&section, &reader, encoding, 0, &pointer));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(all_rows_are_found_whatever_headers_are_left),
		cmocka_unit_test(a_wrong_section_header_gives_way_to_the_segments),
		cmocka_unit_test(a_damaged_length_costs_one_function),
		cmocka_unit_test(a_damaged_field_costs_one_function),
		cmocka_unit_test(
			the_search_table_exposes_a_moved_fde_and_bounds_an_overwritten_one),
		cmocka_unit_test(debug_frame_gives_rows_and_adds_to_the_functions),
		cmocka_unit_test(an_indirect_pointer_is_read_from_the_file),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
