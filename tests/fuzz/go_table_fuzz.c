/*
 * Go's PC table to rows, names, lines and inlined calls. The input is two 16-bit offsets, then the
 * code, the inline trees from the first offset on, and the table from the second.
 */
#include "fuzz_rows.h"
#include "rows/go/go.h"
#include "rows/go/module.h"
#include "symbols/go_names.h"

enum {
	MODULE_WORDS = 41,
	LOOKUPS = 32,
};

/* The input, and after it the runtime's `moduledata`. */
static struct elf_file *program_of(struct bytes input, uint64_t trees, uint64_t table)
{
	struct reader header = reader_of((struct bytes){ input.data + table, GO_HEADER_BYTES }, "");
	uint64_t words[GO_HEADER_BYTES / 8], address = FUZZ_ADDRESS + table;
	uint64_t module[MODULE_WORDS] = {
		address, [22] = FUZZ_ADDRESS,
		FUZZ_ADDRESS + trees, [38] = FUZZ_ADDRESS + trees, [40] = FUZZ_ADDRESS + trees
	};
	size_t end = align_up(input.size, 8);
	AUTO_FREE uint8_t *contents = calloc(1, end + sizeof module);

	FUZZ_REQUIRE(contents);
	for (size_t i = 0; i < ARRAY_COUNT(words); i++)
		words[i] = reader_u64(&header);
	module[1] = address + words[4];
	module[13] = address + words[8];
	module[14] = input.size - table - words[8];
	memcpy(contents, input.data, input.size);
	memcpy(contents + end, module, sizeof module);
	return fuzz_program_of((struct bytes){ contents, end + sizeof module },
			       fuzz_arch(input.data[table + 6] == 4));
}

static void check_names(const struct elf_file *elf, uint64_t code_size)
{
	AUTO_PTR(go_names) names = NULL;
	struct frame_list frames = { 0 };
	const char *outermost[LOOKUPS];

	if (!fuzz_succeeds(go_names_create(elf, &names)) || !names)
		return;
	for (size_t i = 0; i < LOOKUPS; i++) {
		frames.list.count = 0;
		FUZZ_REQUIRE(
			!go_names_find(names, FUZZ_ADDRESS + code_size * i / LOOKUPS, &frames));
		FUZZ_REQUIRE(frames.list.count <= 1);
		outermost[i] = frames.list.count ? frames.list.items[0].name : NULL;
	}
	fuzz_succeeds(go_names_read_source(names, elf));
	for (size_t i = 0; i < LOOKUPS; i++) {
		const char *last = NULL;

		frames.list.count = 0;
		FUZZ_REQUIRE(
			!go_names_find(names, FUZZ_ADDRESS + code_size * i / LOOKUPS, &frames));
		VECTOR_EACH(frame, &frames.list) {
			FUZZ_REQUIRE(frame->name[0] && strlen(frame->name) < elf->size);
			FUZZ_REQUIRE(!frame->file || strlen(frame->file) < elf->size);
			last = frame->name;
		}
		FUZZ_REQUIRE(last == outermost[i]);
	}
	VECTOR_DEINIT(&frames.list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){ data, size }, "input");
	uint64_t trees = reader_u16(&input), table = align_down(reader_u16(&input), 8);
	struct bytes rest = fuzz_rest(&input);
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(row_set) rows = { 0 };

	if (trees > table || table + GO_HEADER_BYTES > rest.size)
		return 0;
	elf = program_of(rest, trees, table);
	rows.arch = elf->arch;
	if (fuzz_succeeds(go_read_rows(elf, &rows, NULL)))
		fuzz_check_rows(&rows);
	check_names(elf, trees);
	return 0;
}
