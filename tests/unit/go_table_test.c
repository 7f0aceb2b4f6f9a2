/* Go's PC table, on bytes laid out as the Go runtime's symtab.go describes. */
#include "checks.h"
#include "rows/go/go.h"

enum {
	TEXT = 0x401000,
	RDX = 1,
	RBX = 3,
	RBP = 6,
	RSP = 7,
};

struct record {
	uint32_t start, name, arguments, deferred, heights, files, lines, series_count, unit;
	uint32_t start_line;
	uint8_t id, flags, padding, data_count;
};

struct sample_table {
	uint32_t magic;
	uint8_t zero[2], quantum, pointer_size;
	uint64_t count, file_count, unused, parts[5];
	char names[32];
	uint32_t units[1];
	char files[8];
	uint8_t values[28];
	uint32_t index[8];
	struct record records[3];
};

#define PART(name) offsetof(struct sample_table, name)
#define RECORD(number) (32 + (number) * sizeof(struct record))

static const struct sample_table sample = {
	.magic = 0xfffffff1,
	.quantum = 1,
	.pointer_size = 8,
	.count = 3,
	.parts = { PART(names), PART(units), PART(files), PART(values), PART(index) },
	.names = "main.old\0main.new\0main.away",
	.files = "a.go",
	.values = { 0,
		    /* 1: 0 for 4 bytes, 24 for 19, 0 for 1. */
		    2, 4, 48, 19, 47, 1, 0,
		    /* 8: 0 for 1 byte, 8 for 4, 0 for 1. */
		    2, 1, 16, 4, 15, 1, 0,
		    /* 15: 0 for 12 bytes. */
		    2, 12, 0 },
	.index = { 0, RECORD(0), 24, RECORD(1), 30, RECORD(2), 42 },
	.records = { { 0, 0, .heights = 1, .files = 15 },
		     { 24, 9, .heights = 8 },
		     { 30, 18, .heights = 15, .flags = GO_ASSEMBLY | GO_WRITES_SP } },
};

static const uint8_t code[42] =
	/* sub $24, %rsp; mov %rbp, 16(%rsp); lea 16(%rsp), %rbp; the reverse; ret */
	"\x48\x83\xec\x18\x48\x89\x6c\x24\x10\x48\x8d\x6c\x24\x10\x48\x8b\x6c\x24\x10\x48\x83\xc4"
	"\x18"
	"\xc3"
	/* push %rbp; mov %rsp, %rbp; pop %rbp; ret */
	"\x55\x48\x89\xe5\x5d\xc3"
	/* mov %rsp, %rdx; mov %rax, %rsp; call *%rcx; mov %rbx, %rsp; ret */
	"\x48\x89\xe2\x48\x89\xc4\xff\xd1\x48\x89\xdc\xc3";

static struct error *read_rows(struct bytes bytes, struct row_set *rows, struct heard *heard)
{
	struct go_table table;

	TRY(go_table_init(&table, bytes, TEXT));
	return go_rows_of_table(&table, (struct bytes){ code, sizeof code }, "sample", rows,
				&(struct warnings){ hear, heard });
}

static struct bytes bytes_of(const struct sample_table *table)
{
	return (struct bytes){ (const uint8_t *)table, sizeof *table };
}

static struct rule rule_at(uint64_t offset)
{
	AUTO(row_set) rows = { .arch = &arch_x86_64 };
	struct heard heard = { 0 };
	const struct row *row;

	assert_succeeds(read_rows(bytes_of(&sample), &rows, &heard));
	assert_int_equal(heard.count, 0);
	row = row_set_find(&rows, TEXT + offset);
	require(row);
	return *row_set_rule(&rows, row->rule);
}

static void assert_frame(uint64_t offset, unsigned base, int64_t size, enum value_kind fp)
{
	struct rule rule = rule_at(offset);

	assert_int_equal(rule.cfa.base, base);
	assert_int_equal(rule.cfa.offset, size);
	assert_int_equal(rule.ra.kind, VALUE_LOAD);
	assert_int_equal(rule.registers[RBP].kind, fp);
}

TEST(the_frame_pointer_is_in_its_slot_only_once_it_is_stored)
{
	assert_frame(0, RSP, 8, VALUE_SAME);
	assert_frame(4, RSP, 32, VALUE_SAME);
	assert_frame(9, RSP, 32, VALUE_LOAD);
	assert_frame(23, RSP, 8, VALUE_SAME);
	assert_frame(24, RSP, 8, VALUE_SAME);
	assert_frame(25, RSP, 16, VALUE_LOAD);
	assert_frame(29, RSP, 8, VALUE_SAME);
}

TEST(on_another_stack_the_caller_is_found_by_a_copy_or_not_at_all)
{
	assert_frame(33, RSP, 8, VALUE_SAME);
	assert_frame(36, RDX, 8, VALUE_SAME);
	assert_int_equal(rule_at(37).ra.kind, VALUE_UNKNOWN);
	assert_int_equal(rule_at(38).ra.kind, VALUE_UNKNOWN);
	assert_frame(41, RSP, 8, VALUE_SAME);
}

TEST(a_copy_outlasts_a_call_if_the_function_returns_by_it)
{
	AUTO(row_set) rows = { .arch = &arch_x86_64 };
	uint8_t calls_c[sizeof code];
	struct go_table table;

	/* As in racecall. `mov %rsp, %rdx` becomes `mov %rsp, %rbx`, which C preserves. */
	memcpy(calls_c, code, sizeof code);
	calls_c[32] = 0xe3;
	assert_succeeds(go_table_init(&table, bytes_of(&sample), TEXT));
	assert_succeeds(go_rows_of_table(&table, (struct bytes){ calls_c, sizeof calls_c },
					 "sample", &rows, NULL));
	for (uint64_t offset = 36; offset <= 38; offset++) {
		const struct row *row = row_set_find(&rows, TEXT + offset);

		require(row);
		assert_int_equal(row_set_rule(&rows, row->rule)->cfa.base, RBX);
		assert_int_equal(row_set_rule(&rows, row->rule)->ra.kind, VALUE_LOAD);
	}
}

TEST(a_damaged_function_costs_only_itself)
{
	AUTO(row_set) rows = { .arch = &arch_x86_64 };
	struct sample_table damaged = sample;
	struct heard heard = { 0 };

	damaged.records[1].name = 1000;
	assert_succeeds(read_rows(bytes_of(&damaged), &rows, &heard));
	assert_contains(heard.last, "sample: Go's PC table is damaged; 1 of 3 functions skipped");
	assert_non_null(row_set_find(&rows, TEXT));
	assert_null(row_set_find(&rows, TEXT + 25));
	damaged.count = 1000;
	assert_fails_with(read_rows(bytes_of(&damaged), &rows, &heard),
			  "no room for its functions");
}

TEST(no_damage_leads_outside_the_table_or_the_code)
{
	uint64_t seed = 1;

	for (int round = 0; round < 20000; round++) {
		size_t size = sizeof sample - (round % 4 ? 0 : next_random(&seed) % sizeof sample);
		AUTO(row_set) rows = { .arch = &arch_x86_64 };
		AUTO_FREE uint8_t *bytes = malloc(size);
		struct heard heard = { 0 };

		require(bytes);
		memcpy(bytes, &sample, size);
		for (int i = 0; i <= round % 3; i++)
			bytes[next_random(&seed) % size] = (uint8_t)next_random(&seed);
		error_destroy(read_rows((struct bytes){ bytes, size }, &rows, &heard));
		VECTOR_EACH(row, &rows.rows)
			assert_true(row->start >= TEXT && row_end(row) <= TEXT + sizeof code);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_frame_pointer_is_in_its_slot_only_once_it_is_stored),
		cmocka_unit_test(on_another_stack_the_caller_is_found_by_a_copy_or_not_at_all),
		cmocka_unit_test(a_copy_outlasts_a_call_if_the_function_returns_by_it),
		cmocka_unit_test(a_damaged_function_costs_only_itself),
		cmocka_unit_test(no_damage_leads_outside_the_table_or_the_code),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
