/* Reading and comparing SFrame. The bytes are written out from the specification's layouts. */
#include "checks.h"
#include "rows/sframe/check.h"
#include "rows/sframe/consumers.h"
#include "rows/sframe/errata.h"

enum {
	SECTION = 0x8000,
	CODE = 0x1000,
	SPACING = 0x100, /* Between functions. */
	RBP = 6,
	RSP = 7,
};

#define LOST " r12=unknown r13=unknown r14=unknown r15=unknown"

struct made_function {
	uint32_t size;
	uint8_t row_count, info, type, repeat_size;
	struct bytes rows;
};

struct made {
	uint8_t data[512];
	size_t size;
};

static void put(struct made *made, uint64_t value, size_t size)
{
	memcpy(made->data + made->size, &value, size);
	made->size += size;
}

/* A sorted, PC-relative section of version 3. */
static struct made make(uint8_t abi, const struct made_function *functions, size_t count)
{
	struct made made = { { 0xe2, 0xde, 3, 5, abi, 0, abi == 3 ? 0xf8 : 0 }, 28 };
	size_t rows = 0, area = 0, end;

	for (size_t i = 0; i < count; i++) {
		put(&made, CODE + i * SPACING - (SECTION + made.size), 8);
		put(&made, functions[i].size, 4);
		put(&made, area, 4);
		area += 5 + functions[i].rows.size;
		rows += functions[i].row_count;
	}
	for (const struct made_function *one = functions; one < functions + count; one++) {
		put(&made, one->row_count, 2);
		put(&made, one->info, 1);
		put(&made, one->type, 1);
		put(&made, one->repeat_size, 1);
		for (size_t i = 0; i < one->rows.size; i++)
			put(&made, one->rows.data[i], 1);
	}
	end = made.size;
	made.size = 8;
	put(&made, count, 4);
	put(&made, rows, 4);
	put(&made, area, 4);
	put(&made, 0, 4);
	put(&made, 16 * count, 4);
	made.size = end;
	return made;
}

#define MAKE(abi, ...)                                           \
	make(abi, (const struct made_function[]){ __VA_ARGS__ }, \
	     sizeof((const struct made_function[]){ __VA_ARGS__ }) / sizeof(struct made_function))
#define PLAIN                                    \
	{                                        \
		16, 1, .rows = BYTES(0, 0x03, 8) \
	}

static struct heard read_made(struct made made, struct row_set *rows)
{
	struct heard heard = { 0 };

	assert_succeeds(sframe_read_bytes((struct bytes){ made.data, made.size }, SECTION, rows,
					  &(struct warnings){ hear, &heard }));
	return heard;
}

static void assert_rule(const struct row_set *rows, uint64_t address, const char *part)
{
	const struct row *row = row_set_find(rows, address);
	char text[400];

	require(row);
	assert_int_equal(row_set_rule(rows, row->rule)->source, SOURCE_SFRAME);
	rule_describe(row_set_rule(rows, row->rule), rows->arch, text, sizeof text);
	assert_contains(text, part);
}

static struct made every_kind(void)
{
	return MAKE(3, { 16, 2, .rows = BYTES(0, 0x03, 8, 4, 0x04, 16, 0xf0) },
		    { 16, 2, .type = 1,
		      .rows = BYTES(0, 0x04, 0x51, 0, 4, 0x0a, 0x33, 0xf8, 0, 0x33, 0) },
		    { 16, 1, 0x80, 1,
		      .rows = BYTES(0, 0x2c, 0x3b, 0, 160, 0, 0x3b, 0, 168, 0, 0x3b, 0, 120, 0) },
		    { 64, 2, 0x10, .repeat_size = 16, BYTES(0, 0x03, 8, 11, 0x03, 16) },
		    { 20, 2, 0x10, .repeat_size = 8, BYTES(0, 0x03, 8, 2, 0x03, 32) },
		    { 16, 1, .rows = BYTES(0, 0) }, { .size = 16 }, { 16, .info = 0x80 });
}

TEST(every_kind_of_function_becomes_rows)
{
	AUTO(row_set) rows = { 0 };

	assert_int_equal(read_made(every_kind(), &rows).count, 0);
	assert_rule(&rows, 0x1003, "cfa=rsp+8 ra=[cfa-8] rbx=unknown" LOST);
	assert_rule(&rows, 0x100f, "cfa=rbp+16 ra=[cfa-8] rbx=unknown rbp=[cfa-16]" LOST);
	assert_null(row_set_find(&rows, 0x1010));
	assert_rule(&rows, 0x1100, "cfa=r10 ra=[cfa-8] rbx=unknown" LOST);
	assert_rule(&rows, 0x1104, "cfa=[rbp-8] ra=[cfa-8] rbx=unknown rbp=[rbp] ");
	assert_rule(&rows, 0x1200,
		    "cfa=[rsp+160] ra=[rsp+168] rbx=unknown rbp=[rsp+120]" LOST " signal");
	assert_rule(&rows, 0x133f, "cfa=rsp+8+plt(11) ");
	assert_rule(&rows, 0x1411, "cfa=rsp+8 ");
	assert_rule(&rows, 0x1413, "cfa=rsp+32 ");
	assert_null(row_set_find(&rows, 0x1414));
	assert_rule(&rows, 0x1500, "ra=undefined");
	assert_rule(&rows, 0x1600, "ra=undefined");
	assert_null(row_set_find(&rows, 0x1700));
}

TEST(aarch64_rows_have_one_two_or_three_words)
{
	AUTO(row_set) rows = { 0 };

	read_made(MAKE(2,
		       { 16, 3, 0x20,
			 .rows = BYTES(0, 0x03, 0, 4, 0x05, 16, 0xf0, 8, 0x87, 0x20, 0xe8, 0xe0) }),
		  &rows);
	assert_rule(&rows, 0x1000, "cfa=sp ra=same x19=unknown");
	assert_rule(&rows, 0x1004, "cfa=sp+16 ra=[cfa-16] ");
	assert_rule(&rows, 0x1008, "cfa=sp+32 ra=[cfa-24] ");
	assert_rule(&rows, 0x1008, "x28=unknown x29=[cfa-32] signed(b)");
}

TEST(a_damaged_function_costs_itself_alone)
{
	const struct {
		struct made_function function;
		const char *cause;
	} cases[] = {
		{ { 16, 2, .rows = BYTES(4, 0x03, 8, 2, 0x03, 16) }, "starts before" },
		{ { 16, 2, .rows = BYTES(0, 0x03, 8, 2, 0x63, 16) }, "unknown width 3" },
		{ { 16, 1, 0x07, .rows = BYTES(0, 0x03, 8) }, "unknown width 7" },
		{ { 16, 1, .type = 9, .rows = BYTES(0, 0x03, 8) }, "unknown type 9" },
		{ { 16, 1, 0x10, .rows = BYTES(0, 0x03, 8) }, "has no size" },
		{ { 16, 200, .rows = BYTES(0, 0x03, 8) }, "do not fit" },
		{ { 16, 1, .type = 1, .rows = BYTES(0, 0x04, 0x02, 8) }, "based on itself" },
		{ { 16, 1, .type = 1, .rows = BYTES(0, 0x06, 0x39, 8, 2) }, "cut short" },
		{ { UINT32_MAX, 2, 0x10, .repeat_size = 2, BYTES(0, 0x03, 8, 1, 0x03, 16) },
		  "repeats too many" },
	};

	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		AUTO(row_set) rows = { 0 };
		struct heard heard = read_made(MAKE(3, PLAIN, cases[i].function, PLAIN), &rows);

		assert_contains(heard.last, cases[i].cause);
		assert_contains(heard.last, "1 of 3 functions skipped");
		assert_int_equal(rows.rows.count, 2);
		assert_rule(&rows, 0x1200, "cfa=rsp+8 ");
	}
}

/* On the heap, so that the sanitizer sees a read past the end. */
static bool read_exactly(const uint8_t *data, size_t size)
{
	AUTO(row_set) rows = { 0 };
	AUTO_FREE uint8_t *copy = malloc(size);
	struct error *error;

	require(copy);
	memcpy(copy, data, size);
	error = sframe_read_bytes((struct bytes){ copy, size }, SECTION, &rows, NULL);
	if (error) {
		error_destroy(error);
		return false;
	}
	for (size_t i = 1; i < rows.rows.count; i++)
		require(row_end(&rows.rows.items[i - 1]) <= rows.rows.items[i].start);
	return true;
}

TEST(every_truncation_is_refused_and_no_mutation_does_harm)
{
	const struct made whole = every_kind();
	uint64_t seed = 1;
	unsigned read = 0;

	for (size_t size = 1; size < whole.size; size++)
		assert_false(read_exactly(whole.data, size));
	for (int i = 0; i < 3000; i++) {
		struct made made = whole;

		made.data[2] = (uint8_t)(i % 8 ? 3 : 2);
		for (int j = 0; j <= i % 3; j++)
			made.data[next_random(&seed) % made.size] = (uint8_t)next_random(&seed);
		read += read_exactly(made.data, made.size);
	}
	assert_in_range(read, 1500, 2999);
}

/* A file of one segment for all the code, and one for the section. */
static struct error *ask_linux(struct made made)
{
	struct elf_segment segments[] = {
		{ PT_LOAD, PF_R | PF_X, CODE, CODE, 0x1000, 0x1000, 1 },
		{ PT_LOAD, PF_R, SECTION, SECTION, made.size, made.size, 1 },
		{ PT_GNU_SFRAME, PF_R, SECTION, SECTION, made.size, made.size, 1 },
	};
	struct elf_file elf = { .segments = { segments, ARRAY_COUNT(segments), 0 } };
	struct sframe_section section;

	TRY(sframe_section_parse((struct bytes){ made.data, made.size }, SECTION, &section));
	return sframe_suits_linux(&elf, &section);
}

TEST(linux_refuses_what_a_reader_can_get_past)
{
	assert_succeeds(ask_linux(MAKE(3, PLAIN)));
	assert_fails_with(ask_linux(MAKE(3, PLAIN, { 16, .info = 0x80 })),
			  "0x1100: it has no rows");
	assert_fails_with(ask_linux(MAKE(3, { 16, 1, .rows = BYTES(1, 0x03, 8) })), "first byte");
	assert_fails_with(ask_linux(MAKE(3, { 16, 2, .rows = BYTES(0, 0x03, 8, 0, 0x03, 16) })),
			  "two rows");
	assert_fails_with(ask_linux(MAKE(3, { 16, 2, .rows = BYTES(0, 0x03, 8, 16, 0x03, 16) })),
			  "past its end");
	assert_fails_with(ask_linux(MAKE(3, { 16, 1, .rows = BYTES(0, 0x07, 8, 0xf0, 0) })),
			  "surplus");
	assert_fails_with(
		ask_linux(MAKE(3, { 16, 1, .type = 1, .rows = BYTES(0, 0x06, 0x39, 8, 0) })),
		"surplus");
	assert_succeeds(ask_linux(MAKE(3, { 16, 1, .type = 1, .rows = BYTES(0, 0x04, 0x39, 8) })));
	assert_fails_with(ask_linux(MAKE(3, { 16, 1, .type = 1, .rows = BYTES(0, 0x04, 0x3d, 8) })),
			  "reserved bit");
}

static struct rule frame(uint8_t base, int64_t offset, int32_t rbp_slot)
{
	struct rule rule = { { CFA_SUM, base, .offset = offset },
			     .ra = { VALUE_LOAD, RULE_BASE_CFA, .offset = -8 } };

	if (rbp_slot)
		rule.registers[RBP] =
			(struct value_rule){ VALUE_LOAD, RULE_BASE_CFA, .offset = rbp_slot };
	return rule;
}

/* Whether a function whose CFI is `first` and then `cfi` may have `sframe` in place of `cfi`. */
static bool agrees(struct rule first, struct rule cfi, struct rule sframe)
{
	AUTO(row_set) cfi_rows = { .arch = &arch_x86_64 };
	AUTO(row_set) sframe_rows = { .arch = &arch_x86_64 };
	AUTO(sframe_comparison) result = { 0 };

	assert_succeeds(row_set_add(&cfi_rows, 0, 4, &first, true));
	assert_succeeds(row_set_add(&cfi_rows, 4, 8, &cfi, false));
	assert_succeeds(row_set_add(&sframe_rows, 4, 10, &sframe, true));
	assert_succeeds(sframe_compare(&sframe_rows, 3, &cfi_rows, NULL, &result));
	assert_int_equal(result.cfi_bytes, 8);
	assert_int_equal(result.covered_bytes, 4);
	assert_int_equal(result.extra_bytes, 2);
	return !result.contradiction_count;
}

TEST(only_a_popped_slot_is_as_good_as_the_register)
{
	const struct rule bare = frame(RSP, 8, 0), pushed = frame(RSP, 16, -16);
	const struct rule below = frame(RSP, 8, -16);

	assert_true(agrees(pushed, below, bare));
	assert_true(agrees(pushed, bare, below));
	assert_false(agrees(bare, below, bare)); /* Saved in the red zone. */
	assert_false(agrees(bare, bare, below));
	assert_false(agrees(pushed, pushed, frame(RSP, 16, 0)));
	assert_false(agrees(pushed, frame(RBP, 16, -16), frame(RBP, 16, 0)));
	assert_false(agrees(pushed, below, frame(RSP, 8, -24)));
}

TEST(rules_that_agree_in_one_function_are_compared_again_in_the_next)
{
	const struct rule bare = frame(RSP, 8, 0), pushed = frame(RSP, 16, -16);
	const struct rule below = frame(RSP, 8, -16);
	AUTO(row_set) cfi = { .arch = &arch_x86_64 };
	AUTO(row_set) sframe = { .arch = &arch_x86_64 };
	AUTO(sframe_comparison) result = { 0 };

	assert_succeeds(row_set_add(&cfi, 0, 4, &pushed, true));
	assert_succeeds(row_set_add(&cfi, 4, 8, &below, false)); /* Popped. */
	assert_succeeds(row_set_add(&cfi, 8, 11, &below, true)); /* In the red zone. */
	assert_succeeds(row_set_add(&sframe, 4, 11, &bare, true));
	assert_succeeds(sframe_compare(&sframe, 3, &cfi, NULL, &result));
	assert_int_equal(result.contradicted_bytes, 3);
}

TEST(marks_and_the_callers_stack_pointer_are_compared)
{
	const struct rule bare = frame(RSP, 8, 0), outermost = { .ra.kind = VALUE_UNDEFINED };
	struct rule signal = bare, jump = bare, respelled = bare;

	signal.flags = RULE_SIGNAL;
	jump.registers[RSP] = (struct value_rule){ VALUE_SUM, .base = 8 };
	respelled.ra = (struct value_rule){ VALUE_LOAD, .base = RSP };
	assert_true(agrees(bare, respelled, bare));
	assert_false(agrees(bare, signal, bare));
	assert_false(agrees(bare, jump, bare));
	assert_false(agrees(bare, bare, outermost));
	assert_false(agrees(bare, outermost, bare));
}

TEST(known_errors_of_binutils_are_dropped)
{
	struct elf_section stubs = { ".plt.got", .address = 0x1100, .size = 0x200 };
	struct elf_file elf = { .arch = &arch_x86_64, .entry = CODE, .sections = { &stubs, 1, 0 } };
	const struct made_function pushed = { 8, 1, .rows = BYTES(0, 0x03, 16) };
	AUTO(row_set) rows = { 0 };

	read_made(MAKE(3, PLAIN, pushed, PLAIN, pushed), &rows);
	sframe_drop_known_errors(&elf, &rows);
	assert_int_equal(rows.rows.count, 2);
	assert_rule(&rows, 0x1200, "cfa=rsp+8 ");
	assert_rule(&rows, 0x1300, "cfa=rsp+16 ");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_kind_of_function_becomes_rows),
		cmocka_unit_test(aarch64_rows_have_one_two_or_three_words),
		cmocka_unit_test(a_damaged_function_costs_itself_alone),
		cmocka_unit_test(every_truncation_is_refused_and_no_mutation_does_harm),
		cmocka_unit_test(linux_refuses_what_a_reader_can_get_past),
		cmocka_unit_test(only_a_popped_slot_is_as_good_as_the_register),
		cmocka_unit_test(rules_that_agree_in_one_function_are_compared_again_in_the_next),
		cmocka_unit_test(marks_and_the_callers_stack_pointer_are_compared),
		cmocka_unit_test(known_errors_of_binutils_are_dropped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
