#include "checks.h"

#include "base/cleanup.h"
#include "rows/sframe/generate.h"
#include "rows/sframe/section.h"
#include "rows/sframe/sframe.h"

enum {
	RBX = 3,
	RBP = 6,
	RSP = 7,
	R10 = 10,
	X29 = 29,
	SP = 31,
	SECTION = 0x800000,
};

static struct value_rule at(uint8_t base, int32_t offset)
{
	return (struct value_rule){ VALUE_LOAD, base, .offset = offset };
}

static struct value_rule slot(int32_t offset)
{
	return at(RULE_BASE_CFA, offset);
}

static struct rule x86_rule(uint8_t base, int64_t offset)
{
	return (struct rule){ .cfa = { CFA_SUM, base, .offset = offset }, .ra = slot(-8) };
}

/* Rows, what is made of them, and what the reader makes of that. */
struct trip {
	struct row_set rows, read;
	struct sframe_plan plan;
	uint8_t *section;
	size_t size;
};

static void trip_deinit(struct trip *trip)
{
	row_set_deinit(&trip->rows);
	row_set_deinit(&trip->read);
	sframe_plan_deinit(&trip->plan);
	free(trip->section);
}

static void start(struct trip *trip, uint64_t address, uint64_t size, struct rule rule)
{
	assert_succeeds(row_set_add(&trip->rows, address, address + size, &rule, true));
}

static void then(struct trip *trip, uint64_t size, struct rule rule)
{
	uint64_t address = row_end(&trip->rows.rows.items[trip->rows.rows.count - 1]);

	assert_succeeds(row_set_add(&trip->rows, address, address + size, &rule, false));
}

static void travel(struct trip *trip, uint8_t version)
{
	struct heard heard = { 0 };

	assert_succeeds(sframe_plan_rows(&trip->rows, version, &trip->plan));
	trip->size = sframe_plan_size(&trip->plan);
	trip->section = malloc(trip->size);
	require(trip->section);
	assert_succeeds(sframe_plan_encode(&trip->plan, SECTION, trip->section));
	assert_succeeds(sframe_read_bytes((struct bytes){ trip->section, trip->size }, SECTION,
					  &trip->read, &(struct warnings){ hear, &heard }));
	assert_string_equal(heard.last, "");
}

static void assert_ends_with(const struct trip *trip, struct bytes bytes)
{
	require(trip->size >= bytes.size);
	assert_memory_equal(trip->section + trip->size - bytes.size, bytes.data, bytes.size);
}

static void assert_reads_back(const struct trip *trip, uint64_t address)
{
	const struct row *own = row_set_find(&trip->rows, address);
	const struct row *read = row_set_find(&trip->read, address);
	const struct rule *want, *got;
	struct cfa_rule want_cfa, got_cfa;
	uint8_t fp = trip->rows.arch->fp;

	require(own && read);
	want = row_set_rule(&trip->rows, own->rule);
	got = row_set_rule(&trip->read, read->rule);
	assert_memory_equal(&got->ra, &want->ra, sizeof got->ra);
	if (want->ra.kind == VALUE_UNDEFINED)
		return;
	want_cfa = rule_cfa_at(want, address);
	got_cfa = rule_cfa_at(got, address);
	assert_memory_equal(&got_cfa, &want_cfa, sizeof got_cfa);
	assert_memory_equal(&got->registers[fp], &want->registers[fp], sizeof got->ra);
	assert_int_equal(got->flags, want->flags);
}

/* What the kernel asks of each FDE. */
static void assert_well_formed(const struct trip *trip)
{
	struct sframe_section section;
	uint64_t end = 0, row_count = 0;
	size_t rows_end = 0;

	assert_succeeds(sframe_section_parse((struct bytes){ trip->section, trip->size }, SECTION,
					     &section));
	for (uint32_t i = 0; i < section.function_count; i++) {
		struct sframe_function function;
		uint32_t last = 0;

		assert_succeeds(sframe_function_parse(&section, i, &function));
		assert_true(function.start >= end);
		assert_in_range(function.row_count, 1, function.size);
		for (uint32_t j = 0; j < function.row_count; j++) {
			struct sframe_row row;

			assert_succeeds(sframe_row_parse(&section, &function, &row));
			assert_true(j ? row.offset > last : row.offset == 0);
			assert_false(row.has_surplus_words);
			last = row.offset;
		}
		assert_true(last < (function.repeat_size ? function.repeat_size : function.size));
		end = function.start + function.size;
		row_count += function.row_count;
		rows_end = function.rows.offset;
	}
	assert_int_equal(row_count, section.row_count);
	assert_int_equal(rows_end, trip->size);
}

TEST(a_section_has_the_layout_of_the_specification)
{
	AUTO(trip) three = { .rows.arch = &arch_x86_64 };
	AUTO(trip) two = { .rows.arch = &arch_x86_64 };

	start(&three, SECTION - 0x100, 5, x86_rule(RSP, 8));
	travel(&three, 3);
	assert_int_equal(three.size, 28 + 16 + 5 + 3);
	assert_ends_with(&three, BYTES(0xe2, 0xde, 3, 5, 3, 0, 0xf8, 0, 1, 0, 0, 0, 1, 0, 0, 0, 8,
				       0, 0, 0, 0, 0, 0, 0, 16, 0, 0, 0, /* The FDE: */ 0xe4, 0xfe,
				       0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 5, 0, 0, 0, 0, 0, 0, 0,
				       /* Its attribute and row: */ 1, 0, 0, 0, 0, 0, 3, 8));
	start(&two, SECTION - 0x100, 5, x86_rule(RSP, 8));
	travel(&two, 2);
	assert_int_equal(two.size, 28 + 20 + 3);
	assert_ends_with(&two,
			 BYTES(0xe2, 0xde, 2, 1, 3, 0, 0xf8, 0, 1, 0, 0, 0, 1, 0, 0, 0, 3, 0, 0, 0,
			       0, 0, 0, 0, 20, 0, 0, 0, /* The FDE: */ 0, 0xff, 0xff, 0xff, 5, 0, 0,
			       0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0, 0, /* Its row: */ 0, 3, 8));
}

TEST(flexible_rows_are_those_that_gas_writes)
{
	AUTO(trip) trip = { .rows.arch = &arch_x86_64 };
	struct rule body = x86_rule(RBP, -8);

	body.cfa.kind = CFA_LOAD;
	body.registers[RBP] = at(RBP, 0);
	start(&trip, 0x1000, 5, x86_rule(RSP, 8));
	then(&trip, 9, x86_rule(R10, 0));
	then(&trip, 9, body);
	travel(&trip, 3);
	assert_ends_with(&trip, BYTES(3, 0, 0, 1, 0, 0, 0x04, 0x39, 8, 5, 0x04, 0x51, 0, 14, 0x0a,
				      0x33, 0xf8, 0, 0x33, 0));
}

TEST(a_signed_return_address_marks_its_row_and_the_key_its_function)
{
	AUTO(trip) trip = { .rows.arch = &arch_arm64 };

	start(&trip, 0x1000, 8, (struct rule){ .cfa = { .kind = CFA_SUM, .base = SP } });
	then(&trip, 8,
	     (struct rule){ { CFA_SUM, SP, .offset = 32 },
			    slot(-24),
			    RULE_RA_SIGNED | RULE_KEY_B,
			    .registers[X29] = slot(-32) });
	travel(&trip, 3);
	assert_ends_with(&trip, BYTES(2, 0, 0x20, 0, 0, 0, 3, 0, 8, 0x87, 0x20, 0xe8, 0xe0));
}

TEST(rows_merge_and_widths_are_the_narrowest)
{
	AUTO(trip) trip = { .rows.arch = &arch_x86_64 };
	struct rule saves_rbx = x86_rule(RSP, 127);

	saves_rbx.registers[RBX] = slot(-16);
	start(&trip, 0x1000, 100, x86_rule(RSP, 127));
	then(&trip, 100, saves_rbx);
	then(&trip, 55, x86_rule(RSP, 128));
	then(&trip, 100000, x86_rule(RSP, 32768));
	travel(&trip, 3);
	assert_ends_with(&trip, BYTES(3, 0, 0, 0, 0, 0, 0x03, 127, 200, 0x23, 128, 0, 255, 0x43, 0,
				      0x80, 0, 0));
}

TEST(a_function_is_split_around_what_cannot_be_expressed)
{
	struct rule plain = x86_rule(RSP, 8);
	struct {
		struct rule rule;
		enum sframe_omission reason;
	} cases[] = {
		{ { .cfa.kind = CFA_EXPRESSION, .ra = slot(-8) }, SFRAME_OMIT_CFA },
		{ { { CFA_LOAD, RSP, .addend = 8 }, .ra = slot(-8) }, SFRAME_OMIT_CFA },
		{ { { CFA_SUM, RSP, .index = R10, .scale = 8 }, .ra = slot(-8) }, SFRAME_OMIT_CFA },
		{ x86_rule(RSP, INT64_C(1) << 31), SFRAME_OMIT_CFA },
		{ { .cfa.kind = CFA_UNKNOWN, .ra = slot(-8) }, SFRAME_OMIT_UNKNOWN },
		{ { plain.cfa, slot(-8), .flags = RULE_NEW_THREAD }, SFRAME_OMIT_NEW_THREAD },
		{ { plain.cfa, .ra.kind = VALUE_UNKNOWN }, SFRAME_OMIT_RETURN_ADDRESS },
		{ { plain.cfa, .ra.kind = VALUE_SAME }, SFRAME_OMIT_RETURN_ADDRESS },
		{ { plain.cfa, .ra = { .kind = VALUE_SUM, .base = RULE_BASE_CFA } },
		  SFRAME_OMIT_RETURN_ADDRESS },
		{ { plain.cfa, slot(-8), .registers[RBP].kind = VALUE_UNDEFINED },
		  SFRAME_OMIT_FRAME_POINTER },
		{ { plain.cfa, slot(-8), .registers[RSP] = { .kind = VALUE_SUM, .base = R10 } },
		  SFRAME_OMIT_STACK_POINTER },
	};

	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		AUTO(trip) trip = { .rows.arch = &arch_x86_64 };
		const struct sframe_report *report = &trip.plan.report;

		start(&trip, 0x1000, 4, plain);
		then(&trip, 3, cases[i].rule);
		then(&trip, 2, plain);
		travel(&trip, 3);
		assert_int_equal(trip.plan.functions.count, 2);
		assert_reads_back(&trip, 0x1003);
		assert_null(row_set_find(&trip.read, 0x1004));
		assert_null(row_set_find(&trip.read, 0x1006));
		assert_reads_back(&trip, 0x1007);
		require(report->gaps.count == 1);
		assert_int_equal(report->gaps.items->reason, cases[i].reason);
		assert_int_equal(report->omitted_bytes[cases[i].reason], 3);
		assert_int_equal(report->cfi_bytes, 9);
		assert_int_equal(report->cfi_bytes_covered, 6);
	}
}

TEST(a_function_is_split_at_65535_rows)
{
	AUTO(trip) trip = { .rows.arch = &arch_x86_64 };

	start(&trip, 0x1000, 2, x86_rule(RSP, 8));
	for (int i = 1; i < 70000; i++)
		then(&trip, 2, x86_rule(RSP, 8 + i % 2 * 8));
	travel(&trip, 3);
	require(trip.plan.functions.count == 2);
	assert_int_equal(trip.plan.functions.items[0].row_count, 65535);
	assert_well_formed(&trip);
	for (uint64_t address = 0x1000; address < 0x1000 + 140000; address++)
		assert_reads_back(&trip, address);
}

TEST(a_plt_is_right_at_every_byte_however_it_lies)
{
	for (uint64_t first = 0x1000; first < 0x1010; first += 3)
		for (uint64_t size = 1; size < 200; size += size / 8 + 1)
			for (int32_t step = -1; step <= 17; step += 1 + (step > 0 && step < 15)) {
				AUTO(trip) trip = { .rows.arch = &arch_x86_64 };

				start(&trip, first, size,
				      (struct rule){ { CFA_PLT, RSP, .addend = step, .offset = 8 },
						     .ra = slot(-8) });
				travel(&trip, 3);
				assert_well_formed(&trip);
				assert_in_range(trip.plan.row_count, 1, 4);
				for (uint64_t address = first; address < first + size; address++)
					assert_reads_back(&trip, address);
				assert_null(row_set_find(&trip.read, first + size));
			}
}

TEST(only_version_3_reaches_beyond_2_gib)
{
	AUTO(trip) trip = { .rows.arch = &arch_x86_64 };
	AUTO(sframe_plan) plan = { 0 };
	uint8_t section[64];

	start(&trip, SECTION + (UINT64_C(1) << 31), 4, x86_rule(RSP, 8));
	travel(&trip, 3);
	assert_reads_back(&trip, SECTION + (UINT64_C(1) << 31));
	assert_succeeds(sframe_plan_rows(&trip.rows, 2, &plan));
	assert_succeeds(sframe_plan_encode(&plan, SECTION + 1, section));
	assert_fails_with(sframe_plan_encode(&plan, SECTION, section), "over 2 GiB");
}

/* Of any width, and never 0. */
static int32_t random_offset(uint64_t *seed)
{
	int32_t size = (int32_t)(next_random(seed) >> next_random(seed) % 31) | 1;

	return next_random(seed) % 2 ? size : -size;
}

static uint8_t random_scratch_register(uint64_t *seed, const struct arch *arch)
{
	return (uint8_t)(8 + next_random(seed) % (arch == &arch_arm64 ? 21 : 8));
}

static struct value_rule random_flexible_value(uint64_t *seed, const struct arch *arch)
{
	struct value_rule value = { .kind = next_random(seed) % 2 ? VALUE_LOAD : VALUE_SUM };

	value.base = random_scratch_register(seed, arch);
	value.offset = random_offset(seed);
	return value;
}

/* `version` is the first that can express the rule; 4 if none can. */
static struct rule random_rule(uint64_t *seed, const struct arch *arch, unsigned *version)
{
	struct rule rule = x86_rule(next_random(seed) % 2 ? arch->sp : arch->fp, 0);
	unsigned saved = next_random(seed) % 3, kind = next_random(seed) % 16;

	rule.cfa.offset = random_offset(seed);
	if (saved == 2)
		rule.registers[arch->fp] = slot(random_offset(seed));
	if (arch == &arch_arm64) {
		rule.ra = saved ? slot(random_offset(seed)) : (struct value_rule){ 0 };
		rule.flags = (uint32_t[]){ 0, RULE_RA_SIGNED,
					   RULE_RA_SIGNED | RULE_KEY_B }[next_random(seed) % 3];
	}
	*version = kind < 6 ? 3 : 2;
	switch (kind) {
	case 0:
		rule.cfa.kind = CFA_LOAD;
		break;
	case 1:
		rule.cfa.base = random_scratch_register(seed, arch);
		break;
	case 2:
		rule.ra = random_flexible_value(seed, arch);
		break;
	case 3:
		rule.registers[arch->fp] = random_flexible_value(seed, arch);
		break;
	case 4:
		rule.flags |= RULE_SIGNAL;
		break;
	case 5:
		rule.ra = arch == &arch_arm64 ? (struct value_rule){ 0 } : slot(-24);
		rule.registers[arch->fp] = slot(-16);
		break;
	case 6:
		rule.ra = (struct value_rule){ .kind = VALUE_UNDEFINED };
		break;
	case 7:
		rule.cfa.kind = CFA_EXPRESSION;
		*version = 4;
		break;
	default:
		break;
	}
	return rule;
}

TEST(random_rows_read_back_as_they_were)
{
	enum {
		ROWS = 2000
	};

	for (uint64_t round = 0; round < 16; round++) {
		AUTO(trip) trip = { .rows.arch = round % 2 ? &arch_arm64 : &arch_x86_64 };
		uint8_t version = round / 2 % 2 ? 3 : 2;
		uint64_t seed = round, address = 0x1000, covered = 0;
		struct {
			uint64_t start, end;
			unsigned version;
		} made[ROWS];

		for (size_t i = 0; i < ROWS; i++) {
			struct rule rule = random_rule(&seed, trip.rows.arch, &made[i].version);
			uint32_t shape = next_random(&seed);

			made[i].start = address + (shape % 11 ? 0 : 16);
			address =
				made[i].start + 1 + next_random(&seed) % (shape % 13 ? 60 : 70000);
			made[i].end = address;
			assert_succeeds(row_set_add(&trip.rows, made[i].start, address, &rule,
						    shape % 7 == 0));
		}
		travel(&trip, version);
		assert_well_formed(&trip);
		for (size_t i = 0; i < ROWS; i++) {
			if (made[i].version > version)
				continue;
			assert_reads_back(&trip, made[i].start);
			assert_reads_back(&trip, made[i].end - 1);
			covered += made[i].end - made[i].start;
		}
		assert_int_equal(trip.plan.report.cfi_bytes_covered, covered);
		VECTOR_EACH(row, &trip.read.rows)
			covered -= row->size;
		assert_int_equal(covered, 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_section_has_the_layout_of_the_specification),
		cmocka_unit_test(flexible_rows_are_those_that_gas_writes),
		cmocka_unit_test(a_signed_return_address_marks_its_row_and_the_key_its_function),
		cmocka_unit_test(rows_merge_and_widths_are_the_narrowest),
		cmocka_unit_test(a_function_is_split_around_what_cannot_be_expressed),
		cmocka_unit_test(a_function_is_split_at_65535_rows),
		cmocka_unit_test(a_plt_is_right_at_every_byte_however_it_lies),
		cmocka_unit_test(only_version_3_reaches_beyond_2_gib),
		cmocka_unit_test(random_rows_read_back_as_they_were),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
