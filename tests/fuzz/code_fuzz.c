/*
 * Machine code to rows, by tracing and by looking ahead. The input is a byte of flags, then how
 * many words at its start have unwind data already, then the code.
 */
#include "fuzz_rows.h"
#include "rows/arm64_errata.h"
#include "rows/code/derive.h"
#include "rows/code/eh_return.h"
#include "rows/code/frame_rule.h"
#include "rows/code/lookahead.h"
#include "rows/sframe/mend.h"

enum {
	IS_ARM64 = 1,
	HAS_ENTRY = 2,
	LOOKS = 4,
};

struct code {
	const struct arch *arch;
	struct bytes bytes;
};

static struct bytes bytes_at(const struct code *code, uint64_t address)
{
	uint64_t offset = MIN(address - FUZZ_ADDRESS, code->bytes.size);

	return (struct bytes){ code->bytes.data + offset, code->bytes.size - offset };
}

static bool fetch(void *context, uint64_t address, struct instruction *instruction)
{
	const struct code *code = context;
	struct bytes rest = bytes_at(code, address);

	if (!instruction_decode(code->arch, rest, address, instruction))
		return false;
	FUZZ_REQUIRE(instruction->length && instruction->length <= rest.size);
	FUZZ_REQUIRE(instruction->effect_count <= ARRAY_COUNT(instruction->effects));
	return true;
}

static void look_ahead(struct code *code, const struct row_set *rows, uint64_t address)
{
	const struct lookahead_code source = { code->arch, fetch, .context = code };
	struct rule rule;
	char text[128];

	if (instruction_format(code->arch, bytes_at(code, address), address, text, sizeof text))
		FUZZ_REQUIRE(text[0] && strlen(text) < sizeof text);
	if (!lookahead_find_rule(&source, address, &rule))
		return;
	fuzz_check_rule(rows, &rule);
	FUZZ_REQUIRE(rule.source == SOURCE_CODE && rule.cfa.offset >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){ data, size }, "input");
	uint8_t flags = reader_u8(&input);
	uint64_t known_end = FUZZ_ADDRESS + UINT64_C(4) * reader_u8(&input);
	struct code code = { fuzz_arch(flags & IS_ARM64), fuzz_rest(&input) };
	struct rule entry = rule_at_entry(code.arch);
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(row_set) known = { .arch = code.arch };
	AUTO(row_set) rows = { .arch = code.arch };

	if (!code.bytes.size)
		return 0;
	elf = fuzz_program_of(code.bytes, code.arch);
	if (flags & HAS_ENTRY) {
		elf->type = ET_EXEC;
		elf->entry = known_end;
	}
	FUZZ_REQUIRE(!row_set_add(&known, FUZZ_ADDRESS, known_end, &entry, true));
	FUZZ_REQUIRE(fuzz_succeeds(code_derive_rows(elf, &known, &rows)));
	fuzz_check_rows(&rows);
	VECTOR_EACH(row, &rows.rows) {
		FUZZ_REQUIRE(row->start >= FUZZ_ADDRESS &&
			     row_end(row) <= FUZZ_ADDRESS + elf->size);
		FUZZ_REQUIRE(row_set_rule(&rows, row->rule)->source == SOURCE_CODE);
	}
	for (size_t i = 0; i < LOOKS; i++)
		look_ahead(&code, &rows, FUZZ_ADDRESS + align_down(code.bytes.size * i / LOOKS, 4));

	/* What corrects rows by the code. Derived rows stand in for the CFI. */
	fuzz_succeeds(code_mend_eh_returns(elf, &rows));
	fuzz_succeeds(arm64_mend_rows(elf, &rows));
	fuzz_succeeds(sframe_mend_rows(elf, &rows));
	fuzz_check_rows(&rows);
	return 0;
}
