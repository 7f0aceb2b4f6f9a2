#include <dwarf.h>

#include "checks.h"
#include "rows/cfi/expression.h"
#include "rows/cfi/reduce.h"
#include "rows/rows.h"

#define MINUS(n) DW_OP_const1s, (uint8_t)(-(n))

static bool read_register(__attribute__((unused)) void *context, uint64_t number, uint64_t *value)
{
	*value = number * 0x100;
	return number <= 40;
}

static bool read_memory(__attribute__((unused)) void *context, uint64_t address, size_t size,
			uint64_t *value)
{
	*value = 0x8877665544332211 & UINT64_MAX >> (64 - 8 * size);
	return address == 0x700;
}

static const struct expression_frame frame = { read_register, read_memory, .load_bias = 0x5000 };

#define assert_gives(expected, ...)                                                          \
	do {                                                                                 \
		uint64_t result = 0;                                                         \
		assert_true(expression_evaluate(BYTES(__VA_ARGS__), &frame, NULL, &result)); \
		assert_int_equal(result, expected);                                          \
	} while (0)

#define assert_refused(...) \
	assert_false(expression_evaluate(BYTES(__VA_ARGS__), &frame, NULL, &(uint64_t){ 0 }))

TEST(constants_have_their_size_and_sign)
{
	assert_gives(31, DW_OP_lit31, DW_OP_nop);
	assert_gives(255, DW_OP_const1u, 0xff);
	assert_gives(-1, DW_OP_const1s, 0xff);
	assert_gives(0x8001, DW_OP_const2u, 1, 0x80);
	assert_gives(-0x7fff, DW_OP_const2s, 1, 0x80);
	assert_gives(0x80000001, DW_OP_const4u, 1, 0, 0, 0x80);
	assert_gives(-0x7fffffff, DW_OP_const4s, 1, 0, 0, 0x80);
	assert_gives(0x0200000000000001, DW_OP_const8u, 1, 0, 0, 0, 0, 0, 0, 2);
	assert_gives(INT64_MIN, DW_OP_const8s, 0, 0, 0, 0, 0, 0, 0, 0x80);
	assert_gives(128, DW_OP_constu, 0x80, 1);
	assert_gives(-2, DW_OP_consts, 0x7e);
	assert_gives(0x5001, DW_OP_addr, 1, 0, 0, 0, 0, 0, 0, 0);
	assert_gives(0x5201, DW_OP_GNU_encoded_addr, DW_EH_PE_udata2, 1, 2);
}

TEST(registers_and_memory_come_from_the_frame)
{
	uint64_t cfa = 100, sum = 0;

	assert_gives(0x6f8, DW_OP_breg7, 0x78);
	assert_gives(0x2801, DW_OP_bregx, 40, 1);
	assert_gives(0x1f00, DW_OP_reg31);
	assert_gives(0x2100, DW_OP_regx, 33);
	assert_gives(0x8877665544332211, DW_OP_breg7, 0, DW_OP_deref);
	assert_gives(0x332211, DW_OP_breg7, 0, DW_OP_deref_size, 3);
	assert_gives(0x8877665544332211, DW_OP_lit0, DW_OP_breg7, 0, DW_OP_xderef);
	assert_gives(0x12, DW_OP_lit1, DW_OP_lit0, DW_OP_breg7, 0, DW_OP_xderef_size, 1,
		     DW_OP_plus);
	assert_true(expression_evaluate(BYTES(DW_OP_plus_uconst, 5), &frame, &cfa, &sum));
	assert_int_equal(sum, 105);
}

TEST(stack_operations_follow_the_standard)
{
	assert_gives(9, DW_OP_lit3, DW_OP_dup, DW_OP_mul);
	assert_gives(3, DW_OP_lit3, DW_OP_lit4, DW_OP_drop);
	assert_gives(3, DW_OP_lit3, DW_OP_lit4, DW_OP_over);
	assert_gives(3, DW_OP_lit3, DW_OP_lit4, DW_OP_lit5, DW_OP_pick, 2);
	assert_gives(1, DW_OP_lit3, DW_OP_lit4, DW_OP_swap, DW_OP_minus);
	assert_gives(2, DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot);
	assert_gives(3, DW_OP_lit1, DW_OP_lit2, DW_OP_lit3, DW_OP_rot, DW_OP_drop, DW_OP_drop);
}

TEST(arithmetic_follows_the_standard)
{
	assert_gives(7, MINUS(7), DW_OP_abs);
	assert_gives(-7, DW_OP_lit7, DW_OP_neg);
	assert_gives(-8, DW_OP_lit7, DW_OP_not);
	assert_gives(4, DW_OP_lit6, DW_OP_lit12, DW_OP_and);
	assert_gives(14, DW_OP_lit6, DW_OP_lit12, DW_OP_or);
	assert_gives(10, DW_OP_lit6, DW_OP_lit12, DW_OP_xor);
	assert_gives(-3, MINUS(7), DW_OP_lit2, DW_OP_div);
	assert_gives(INT64_MIN, DW_OP_lit1, DW_OP_const1u, 63, DW_OP_shl, MINUS(1), DW_OP_div);
	assert_gives(3, DW_OP_lit7, DW_OP_lit4, DW_OP_mod);
	assert_gives(0, DW_OP_lit7, DW_OP_const1u, 64, DW_OP_shl);
	assert_gives(15, MINUS(1), DW_OP_const1u, 60, DW_OP_shr);
	assert_gives(-4, MINUS(16), DW_OP_lit2, DW_OP_shra);
	assert_gives(-1, MINUS(16), DW_OP_const1u, 200, DW_OP_shra);
}

TEST(comparisons_are_signed)
{
	/* The results for less, equal and greater. */
	static const uint8_t truth[][4] = { { DW_OP_lt, 1, 0, 0 }, { DW_OP_le, 1, 1, 0 },
					    { DW_OP_eq, 0, 1, 0 }, { DW_OP_ne, 1, 0, 1 },
					    { DW_OP_ge, 0, 1, 1 }, { DW_OP_gt, 0, 0, 1 } };

	for (size_t i = 0; i < ARRAY_COUNT(truth); i++)
		for (int left = -1; left <= 1; left++)
			assert_gives(truth[i][left + 2], DW_OP_const1s, (uint8_t)left, DW_OP_lit0,
				     truth[i][0]);
}

TEST(branches_go_both_ways)
{
	assert_gives(1, DW_OP_lit1, DW_OP_skip, 1, 0, DW_OP_lit2);
	/* Doubles 1, five times. */
	assert_gives(32, DW_OP_lit1, DW_OP_lit5, DW_OP_swap, DW_OP_dup, DW_OP_plus, DW_OP_swap,
		     DW_OP_lit1, DW_OP_minus, DW_OP_dup, DW_OP_bra, 0xf6, 0xff, DW_OP_drop);
}

TEST(bad_expressions_give_no_value)
{
	assert_refused(DW_OP_nop);
	assert_refused(DW_OP_lit1, DW_OP_plus);
	assert_refused(DW_OP_const2u, 1);
	assert_refused(DW_OP_lit1, DW_OP_lit0, DW_OP_div);
	assert_refused(DW_OP_lit1, DW_OP_lit0, DW_OP_mod);
	assert_refused(DW_OP_lit1, DW_OP_pick, 1);
	assert_refused(DW_OP_lit1, DW_OP_deref);
	assert_refused(DW_OP_breg7, 0, DW_OP_deref_size, 9);
	assert_refused(DW_OP_bregx, 41, 0);
	assert_refused(DW_OP_call_frame_cfa);
	assert_refused(DW_OP_lit1, DW_OP_skip, 1, 0);
	assert_refused(DW_OP_lit1, DW_OP_skip, 0xf0, 0xff);
	assert_refused(DW_OP_skip, 0xfd, 0xff);
	assert_refused(DW_OP_lit1, DW_OP_skip, 0xfc, 0xff);
}

static const char *reduced(struct bytes expression)
{
	static char text[64];
	struct rule rule = { .cfa.kind = CFA_UNKNOWN };

	reduce_cfa_expression(expression, &arch_x86_64, &rule.cfa);
	rule_describe(&rule, &arch_x86_64, text, sizeof text);
	text[strcspn(text, " ")] = '\0';
	return text + strlen("cfa=");
}

#define assert_reduces(expected, ...) assert_string_equal(reduced(BYTES(__VA_ARGS__)), expected)

TEST(sums_reduce_however_they_are_spelled)
{
	assert_reduces("rsp+8", DW_OP_breg7, 8);
	assert_reduces("rsp+8", DW_OP_lit2, DW_OP_lit4, DW_OP_mul, DW_OP_reg7, DW_OP_plus);
	assert_reduces("rsp+rax*1", DW_OP_breg0, 0, DW_OP_breg7, 0, DW_OP_plus);
	assert_reduces("rsp", DW_OP_breg0, 0, DW_OP_breg7, 0, DW_OP_over, DW_OP_plus, DW_OP_swap,
		       DW_OP_minus);
	assert_reduces("[rbp-8]", DW_OP_breg6, 0x78, DW_OP_deref);
	assert_reduces("[rsp+r9*8+8]+8", DW_OP_breg7, 8, DW_OP_breg9, 0, DW_OP_lit8, DW_OP_mul,
		       DW_OP_plus, DW_OP_deref, DW_OP_plus_uconst, 8);
	assert_reduces("[rsp+r9*8+8]+8", DW_OP_lit8, DW_OP_breg9, 1, DW_OP_lit3, DW_OP_shl,
		       DW_OP_breg7, 0, DW_OP_plus, DW_OP_deref_size, 8, DW_OP_plus);
}

TEST(a_plt_reduces_however_it_is_spelled)
{
	assert_reduces("rsp+8+plt(11)", DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
		       DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus);
	assert_reduces("rsp+8+plt(10)", DW_OP_lit9, DW_OP_lit15, DW_OP_breg16, 0, DW_OP_and,
		       DW_OP_lt, DW_OP_lit8, DW_OP_mul, DW_OP_breg7, 8, DW_OP_plus);
	assert_reduces("rsp+8+plt(11)", DW_OP_breg7, 16, DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and,
		       DW_OP_lit11, DW_OP_lt, DW_OP_lit3, DW_OP_shl, DW_OP_minus);
}

TEST(what_no_simple_rule_means_is_not_reduced)
{
	assert_reduces("unknown", DW_OP_lit8);
	assert_reduces("unknown", DW_OP_breg7, 0, DW_OP_deref, DW_OP_deref);
	assert_reduces("unknown", DW_OP_breg7, 0, DW_OP_deref_size, 4);
	assert_reduces("unknown", DW_OP_breg7, 0, DW_OP_deref, DW_OP_breg3, 0, DW_OP_plus);
	assert_reduces("unknown", DW_OP_breg7, 0, DW_OP_breg3, 0, DW_OP_minus);
	assert_reduces("unknown", DW_OP_breg7, 0, MINUS(16), DW_OP_and);
	assert_reduces("unknown", DW_OP_breg7, 0, DW_OP_plus);
	assert_reduces("unknown", DW_OP_breg16, 0);
	assert_reduces("unknown", DW_OP_breg7, 8, DW_OP_breg16, 0, DW_OP_lit31, DW_OP_and,
		       DW_OP_lit11, DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(constants_have_their_size_and_sign),
		cmocka_unit_test(registers_and_memory_come_from_the_frame),
		cmocka_unit_test(stack_operations_follow_the_standard),
		cmocka_unit_test(arithmetic_follows_the_standard),
		cmocka_unit_test(comparisons_are_signed),
		cmocka_unit_test(branches_go_both_ways),
		cmocka_unit_test(bad_expressions_give_no_value),
		cmocka_unit_test(sums_reduce_however_they_are_spelled),
		cmocka_unit_test(a_plt_reduces_however_it_is_spelled),
		cmocka_unit_test(what_no_simple_rule_means_is_not_reduced),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
