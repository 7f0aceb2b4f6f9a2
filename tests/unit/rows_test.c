#include "rows/rows.h"

#include "base/cleanup.h"
#include "checks.h"

static void add(struct row_set *set, uint64_t start, uint64_t end, int64_t offset, bool is_first)
{
	struct rule rule = { .cfa = { CFA_SUM, 7, .offset = offset } };

	assert_succeeds(row_set_add(set, start, end, &rule, is_first));
}

/* Each row is "START-END:OFFSET", after a star if it starts a function. */
static void assert_rows(const struct row_set *set, const char *expected)
{
	char text[256] = "";

	VECTOR_EACH(row, &set->rows)
		snprintf(text + strlen(text), sizeof text - strlen(text), "%s%d-%d:%d ",
			 row->starts_function ? "*" : "", (int)row->start, (int)row_end(row),
			 (int)row_set_rule(set, row->rule)->cfa.offset);
	assert_string_equal(text, expected);
}

TEST(equal_neighbours_merge_only_within_a_function)
{
	AUTO(row_set) set = { .arch = &arch_x86_64 };

	add(&set, 10, 20, 8, true);
	add(&set, 20, 30, 8, false);
	add(&set, 30, 30, 16, false);
	add(&set, 30, 40, 8, true);
	add(&set, 41, 50, 8, false);
	assert_rows(&set, "*10-30:8 *30-40:8 41-50:8 ");
	assert_null(row_set_find(&set, 9));
	assert_ptr_equal(row_set_find(&set, 39), &set.rows.items[1]);
	assert_null(row_set_find(&set, 40));
	assert_fails_with(row_set_add(&set, 64, UINT64_MAX, &(struct rule){ 0 }, true), "4 GiB");
}

TEST(finishing_sorts_and_cuts_overlaps)
{
	AUTO(row_set) set = { .arch = &arch_x86_64 };

	add(&set, 50, 60, 1, true);
	add(&set, 10, 55, 2, true);
	add(&set, 50, 52, 3, true);
	assert_succeeds(row_set_finish(&set));
	assert_rows(&set, "*10-50:2 *50-60:1 ");
}

TEST(filling_takes_only_the_gaps)
{
	AUTO(row_set) set = { .arch = &arch_x86_64 };
	AUTO(row_set) other = { .arch = &arch_x86_64 };

	add(&set, 20, 30, 1, true);
	add(&set, 40, 60, 2, true);
	add(&set, 90, 95, 3, true);
	add(&other, 10, 45, 7, true);
	add(&other, 45, 50, 8, true);
	add(&other, 55, 70, 9, true);
	assert_succeeds(row_set_fill_gaps(&set, &other));
	assert_rows(&set, "*10-20:7 *20-30:1 30-40:7 *40-60:2 60-70:9 *90-95:3 ");
}

TEST(filling_renumbers_expressions)
{
	AUTO(row_set) set = { .arch = &arch_x86_64 };
	AUTO(row_set) other = { .arch = &arch_x86_64 };
	struct rule rule = { .cfa.kind = CFA_EXPRESSION, .ra.kind = VALUE_EXPRESSION_LOAD };
	char text[64];
	uint32_t id;

	assert_succeeds(intern_add(&set.expressions, "ours", 4, &id));
	assert_succeeds(intern_add(&other.expressions, "theirs", 6, &id));
	assert_succeeds(row_set_add(&other, 1, 2, &rule, true));
	assert_succeeds(row_set_fill_gaps(&set, &other));
	require(set.rows.count == 1);
	rule_describe(row_set_rule(&set, set.rows.items[0].rule), set.arch, text, sizeof text);
	assert_string_equal(text, "cfa=expr1 ra=[expr1]");
	assert_string_equal(intern_data(&set.expressions, 1), "theirs");
}

TEST(a_description_is_cut_to_fit)
{
	char text[8];

	rule_describe(&(struct rule){ .cfa = { CFA_SUM, 7, .offset = 16 } }, &arch_x86_64, text,
		      sizeof text);
	assert_string_equal(text, "cfa=rsp");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(equal_neighbours_merge_only_within_a_function),
		cmocka_unit_test(finishing_sorts_and_cuts_overlaps),
		cmocka_unit_test(filling_takes_only_the_gaps),
		cmocka_unit_test(filling_renumbers_expressions),
		cmocka_unit_test(a_description_is_cut_to_fit),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
