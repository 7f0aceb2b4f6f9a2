/* SFrame of any version: dumped, read, checked, and then written and read again. */
#include <errno.h>

#include "cli/sframe/listing.h"
#include "fuzz_rows.h"
#include "rows/sframe/check.h"
#include "rows/sframe/format.h"
#include "rows/sframe/generate.h"
#include "rows/sframe/sframe.h"

enum {
	CODE_BYTES = 2048 /* After the section. Every byte of them can become a row. */
};

static void list_function(const struct listing *listing, const struct sframe_section *section,
			  uint32_t index)
{
	struct sframe_function function;
	struct error *damage = sframe_function_parse(section, index, &function);
	struct sframe_row row;

	listing->function(&function, NULL, index);
	for (uint32_t i = 0; !damage && i < function.row_count; i++)
		if (!(damage = sframe_row_parse(section, &function, &row)))
			listing->row(section, &function, &row, i);
	listing->end_function(damage);
	error_destroy(damage);
}

static void list(const struct listing *listing, const struct sframe_section *section)
{
	listing->section(section, 0);
	for (uint32_t i = 0; i < section->function_count; i++)
		list_function(listing, section, i);
}

static void check_round_trip(const struct row_set *rows, uint8_t version)
{
	AUTO(sframe_plan) plan = { 0 };
	AUTO(row_set) read = { 0 };
	AUTO(sframe_comparison) comparison = { 0 };
	AUTO_FREE uint8_t *section = NULL;

	FUZZ_REQUIRE(fuzz_succeeds(sframe_plan_rows(rows, version, &plan)));
	section = malloc(sframe_plan_size(&plan));
	FUZZ_REQUIRE(section && fuzz_succeeds(sframe_plan_encode(&plan, FUZZ_ADDRESS, section)));
	FUZZ_REQUIRE(fuzz_succeeds(sframe_read_bytes(
		(struct bytes){ section, sframe_plan_size(&plan) }, FUZZ_ADDRESS, &read, NULL)));
	FUZZ_REQUIRE(fuzz_succeeds(sframe_compare(&read, version, rows, NULL, &comparison)));
	FUZZ_REQUIRE(!comparison.contradiction_count && !comparison.extra_bytes);
	FUZZ_REQUIRE(fuzz_bytes_covered(&read) == plan.report.cfi_bytes_covered);
}

/* Damage costs only functions. What refuses all is a limit, or a later section's architecture. */
static bool read_rows(const struct elf_file *elf, struct row_set *rows)
{
	struct error *error = sframe_read_rows(elf, rows, NULL);

	FUZZ_REQUIRE(!error || error->code == E2BIG || strstr(error->message, "the file is not"));
	return fuzz_succeeds(error);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct bytes input = { data, size };
	struct sframe_section first;
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(row_set) rows = { 0 };
	AUTO(sframe_verdict) verdict = { 0 };
	struct elf_segment segment;

	if (!fuzz_succeeds(sframe_section_parse(input, FUZZ_ADDRESS, &first)))
		return 0;
	list(size % 2 ? &json_listing : &text_listing, &first);

	elf = fuzz_program_of(input, first.arch);
	segment = elf->segments.items[0];
	segment.type = PT_GNU_SFRAME;
	elf->segments.items[0].file_size = elf->segments.items[0].memory_size = size + CODE_BYTES;
	FUZZ_REQUIRE(!VECTOR_PUSH(&elf->segments, segment));
	if (!read_rows(elf, &rows))
		return 0;
	fuzz_check_rows(&rows);
	FUZZ_REQUIRE(fuzz_succeeds(sframe_check_against(elf, &rows, &verdict)));
	FUZZ_REQUIRE(!verdict.comparison.contradiction_count);
	FUZZ_REQUIRE(!verdict.malformation || verdict.refusals[SFRAME_FOR_LINUX]);
	fuzz_succeeds(sframe_verdict_fault(&verdict));
	check_round_trip(&rows, size / 2 % 2 ? 3 : 2);
	return 0;
}
