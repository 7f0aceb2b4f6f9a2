/* Sections assembled byte by byte: each instruction, each encoding, each kind of CIE. */
#include <dwarf.h>
#include <inttypes.h>

#include "checks.h"
#include "rows/cfi/cfi.h"

enum {
	SECTION_ADDRESS = 0x2000,
	FUNCTION = 0x1000,
	FUNCTION_SIZE = 0x40,
};

#define U32(n) (uint8_t)(n), (uint8_t)((n) >> 8), (uint8_t)((n) >> 16), (uint8_t)((n) >> 24)
#define U64(n) U32(n), U32((uint64_t)(n) >> 32)
#define ADVANCE(n) (DW_CFA_advance_loc + (n))
/* A code factor of 1, a data factor of -8, and the return address in column 16. */
#define X86_FACTORS 1, 0x78, 16
#define X86_ENTRY DW_CFA_def_cfa, 7, 8, DW_CFA_offset + 16, 1
#define X86_CIE(encoding) BYTES(1, 'z', 'R', 0, X86_FACTORS, 1, encoding, X86_ENTRY)
#define ARM64_CIE(ra_column, ...) \
	BYTES(1, __VA_ARGS__, 0, 4, 0x78, ra_column, 1, DW_EH_PE_udata4, DW_CFA_def_cfa, 31, 0)
#define FDE(...) BYTES(U32(FUNCTION), U32(FUNCTION_SIZE), 0, __VA_ARGS__)
#define AT_ENTRY "cfa=rsp+8 ra=[cfa-8]"

struct assembly {
	const struct arch *arch; /* x86-64 if NULL. */
	bool is_debug_frame, is_64_bit;
	uint8_t bytes[512];
	size_t size, cie;
	struct heard heard;
	char text[1024];
};

static void put(struct assembly *out, uint64_t value, size_t size)
{
	memcpy(out->bytes + out->size, &value, size);
	out->size += size;
}

static void put_entry(struct assembly *out, bool is_cie, struct bytes body)
{
	size_t id_size = out->is_64_bit && out->is_debug_frame ? 8 : 4;

	if (is_cie)
		out->cie = out->size;
	if (out->is_64_bit)
		put(out, UINT32_MAX, 4);
	put(out, id_size + body.size, out->is_64_bit ? 8 : 4);
	if (out->is_debug_frame)
		put(out, is_cie ? UINT64_MAX : out->cie, id_size);
	else
		put(out, is_cie ? 0 : out->size - out->cie, id_size);
	memcpy(out->bytes + out->size, body.data, body.size);
	out->size += body.size;
}

/* Each row as "START-END RULE;", counting from FUNCTION. */
static const char *rows_of(struct assembly *in)
{
	struct cfi_section section = { .arch = in->arch ? in->arch : &arch_x86_64,
				       .bytes = { in->bytes, in->size },
				       .address = SECTION_ADDRESS,
				       .is_debug_frame = in->is_debug_frame,
				       .text_base = 0xf00,
				       .data_base = 0x3000 };
	AUTO(row_set) rows = { 0 };

	assert_succeeds(cfi_read_section(&section, &rows, &(struct warnings){ hear, &in->heard }));
	VECTOR_EACH(row, &rows.rows) {
		size_t length = strlen(in->text);
		char rule[256];

		rule_describe(row_set_rule(&rows, row->rule), rows.arch, rule, sizeof rule);
		snprintf(in->text + length, sizeof in->text - length, "%" PRIu64 "-%" PRIu64 " %s;",
			 row->start - FUNCTION, row_end(row) - FUNCTION, rule);
	}
	return in->text;
}

static void check(struct assembly assembly, struct bytes cie, struct bytes fde,
		  const char *expected)
{
	put_entry(&assembly, true, cie);
	put_entry(&assembly, false, fde);
	assert_string_equal(rows_of(&assembly), expected);
	assert_string_equal(assembly.heard.last, "");
}

#define PLAIN ((struct assembly){ 0 })
#define ARM64 ((struct assembly){ .arch = &arch_arm64 })
#define assert_rows(expected, ...) \
	check(PLAIN, X86_CIE(DW_EH_PE_udata4), FDE(__VA_ARGS__), expected)
#define assert_rule(expected, ...) assert_rows("0-64 " expected ";", __VA_ARGS__)

TEST(every_advance_starts_a_row)
{
	assert_rows("0-1 " AT_ENTRY ";1-3 cfa=rsp+16 ra=[cfa-8];3-15 " AT_ENTRY
		    ";15-32 cfa=rsp+24 ra=[cfa-8];"
		    "32-64 " AT_ENTRY ";",
		    ADVANCE(1), DW_CFA_def_cfa_offset, 16, DW_CFA_advance_loc1, 2,
		    DW_CFA_def_cfa_offset, 8, DW_CFA_advance_loc2, 3, 0, DW_CFA_advance_loc4,
		    U32(4), DW_CFA_MIPS_advance_loc8, U64(5), DW_CFA_def_cfa_offset, 24,
		    DW_CFA_set_loc, U32(FUNCTION + 32), DW_CFA_def_cfa_offset, 8);
	assert_rule(AT_ENTRY, ADVANCE(0), DW_CFA_advance_loc1, 200, DW_CFA_def_cfa_offset, 16);
}

TEST(every_cfa_definition_is_understood)
{
	assert_rule("cfa=rbp+128 ra=[cfa-8]", DW_CFA_def_cfa, 6, 0x80, 1);
	assert_rule("cfa=rbp+16 ra=[cfa-8]", DW_CFA_def_cfa_sf, 6, 0x7e);
	assert_rule("cfa=r10+8 ra=[cfa-8]", DW_CFA_def_cfa_register, 10);
	assert_rule("cfa=rsp-8 ra=[cfa-8]", DW_CFA_def_cfa_offset_sf, 1);
	assert_rule("cfa=unknown ra=[cfa-8]", DW_CFA_def_cfa_register, 17);
	assert_rule("cfa=[rbp] ra=[cfa-8]", DW_CFA_def_cfa_expression, 3, DW_OP_breg6, 0,
		    DW_OP_deref);
	assert_rule("cfa=expr0 ra=[cfa-8]", DW_CFA_def_cfa_expression, 1, DW_OP_lit0,
		    DW_CFA_def_cfa_offset, 16);
	assert_rule("cfa=rbx+8 ra=[cfa-8]", DW_CFA_def_cfa_expression, 1, DW_OP_lit0,
		    DW_CFA_def_cfa_register, 3);
}

TEST(every_register_rule_is_understood)
{
	assert_rule(AT_ENTRY " rbx=[cfa-16]", DW_CFA_offset + 3, 2, DW_CFA_GNU_args_size, 32);
	assert_rule(AT_ENTRY " rbx=[cfa-16]", DW_CFA_offset_extended, 3, 2);
	assert_rule(AT_ENTRY " rbx=[cfa+16]", DW_CFA_offset_extended_sf, 3, 0x7e);
	assert_rule(AT_ENTRY " rbx=[cfa+16]", DW_CFA_GNU_negative_offset_extended, 3, 2);
	assert_rule(AT_ENTRY " rbx=cfa-16", DW_CFA_val_offset, 3, 2);
	assert_rule(AT_ENTRY " rsp=cfa+16", DW_CFA_val_offset_sf, 7, 0x7e);
	assert_rule(AT_ENTRY " rbx=unknown", DW_CFA_register, 3, 17);
	assert_rule(AT_ENTRY " rbx=unknown", DW_CFA_offset + 3, 0x80, 0x80, 0x80, 0x80, 2);
	assert_rule("cfa=rsp+8 ra=rdi", DW_CFA_register, 16, 5);
	assert_rule("cfa=rsp+8 ra=undefined", DW_CFA_undefined, 16);
	assert_rule("cfa=rsp+8 ra=unknown", DW_CFA_same_value, 16);
	assert_rule(AT_ENTRY " rbp=[rbp]", DW_CFA_expression, 6, 2, DW_OP_breg6, 0);
	assert_rule(AT_ENTRY " rbp=[cfa-8]", DW_CFA_expression, 6, 2, DW_OP_lit8, DW_OP_minus);
	assert_rule(AT_ENTRY " rbp=[cfa]", DW_CFA_val_expression, 6, 1, DW_OP_deref);
	assert_rule(AT_ENTRY " rbp=rsp+4", DW_CFA_val_expression, 6, 2, DW_OP_breg7, 4);
	assert_rule(AT_ENTRY " rbx=expr1 rbp=[expr0]", DW_CFA_expression, 6, 1, DW_OP_deref,
		    DW_CFA_val_expression, 3, 1, DW_OP_not);
}

TEST(rules_that_mean_no_change_are_one_rule)
{
	assert_rule(AT_ENTRY, DW_CFA_offset + 3, 2, DW_CFA_same_value, 3, ADVANCE(1),
		    DW_CFA_register, 3, 3, ADVANCE(1), DW_CFA_val_offset, 7, 0, ADVANCE(1),
		    DW_CFA_offset + 17, 4, ADVANCE(1), DW_CFA_offset + 6, 2, DW_CFA_restore + 6,
		    ADVANCE(1), DW_CFA_undefined, 16, DW_CFA_restore_extended, 16, ADVANCE(1),
		    DW_CFA_def_cfa_expression, 2, DW_OP_breg7, 8);
}

TEST(remembered_states_nest_and_hold_the_cfa)
{
	assert_rows("0-1 cfa=rax ra=[cfa-8];1-2 cfa=rbp+16 ra=[cfa-8] rbp=[cfa-16];2-64 cfa=rsp+32 "
		    "ra=[cfa-8];",
		    DW_CFA_remember_state, DW_CFA_def_cfa, 6, 16, DW_CFA_offset + 6, 2,
		    DW_CFA_remember_state, DW_CFA_def_cfa, 0, 0, DW_CFA_restore + 6, ADVANCE(1),
		    DW_CFA_restore_state, ADVANCE(1), DW_CFA_restore_state, DW_CFA_def_cfa_offset,
		    32);
}

TEST(arm64_tracks_the_link_register_and_its_signature)
{
	check(ARM64, ARM64_CIE(30, 'z', 'R'),
	      FDE(ADVANCE(1), DW_CFA_AARCH64_negate_ra_state, DW_CFA_offset + 30, 1,
		  DW_CFA_offset_extended, 72, 2, ADVANCE(1), DW_CFA_restore + 30,
		  DW_CFA_AARCH64_negate_ra_state),
	      "0-4 cfa=sp ra=same;4-8 cfa=sp ra=[cfa-8] signed(a);8-64 cfa=sp ra=same;");
	check(ARM64, ARM64_CIE(30, 'z', 'R', 'B', 'G'),
	      FDE(DW_CFA_val_expression, 34, 1, DW_OP_lit1, ADVANCE(2), DW_CFA_restore + 34),
	      "0-8 cfa=sp ra=same signed(b);8-64 cfa=sp ra=same;");
	check(ARM64, ARM64_CIE(15, 'z', 'R'), FDE(DW_CFA_nop), "0-64 cfa=sp ra=x15;");
}

#define assert_encoding(encoding, ...) \
	check(PLAIN, X86_CIE(encoding), BYTES(__VA_ARGS__, 0), "0-64 " AT_ENTRY ";")

TEST(every_pointer_encoding_finds_the_function)
{
	const uint32_t field = SECTION_ADDRESS + 30; /* After 22 bytes of CIE and 8 of FDE. */

	assert_encoding(DW_EH_PE_absptr, U64(FUNCTION), U64(64));
	assert_encoding(DW_EH_PE_udata8, U64(FUNCTION), U64(64));
	assert_encoding(DW_EH_PE_udata2, 0, 0x10, 64, 0);
	assert_encoding(DW_EH_PE_uleb128, 0x80, 0x20, 64);
	assert_encoding(DW_EH_PE_pcrel | DW_EH_PE_sdata4, U32(FUNCTION - field), U32(64));
	assert_encoding(DW_EH_PE_pcrel | DW_EH_PE_sdata8, U64((uint64_t)FUNCTION - field), U64(64));
	assert_encoding(DW_EH_PE_textrel | DW_EH_PE_udata4, U32(0x100), U32(64));
	assert_encoding(DW_EH_PE_datarel | DW_EH_PE_sdata2, 0, 0xe0, 64, 0);
	assert_encoding(DW_EH_PE_datarel | DW_EH_PE_sleb128, 0x80, 0x40, 0xc0, 0);
	assert_encoding(DW_EH_PE_aligned, 0xaa, 0xaa, U64(FUNCTION), U64(64));
	check(PLAIN, X86_CIE(DW_EH_PE_funcrel | DW_EH_PE_udata4),
	      FDE(DW_CFA_set_loc, U32(5), DW_CFA_undefined, 16),
	      "0-5 " AT_ENTRY ";5-64 cfa=rsp+8 ra=undefined;");
}

TEST(every_kind_of_cie_is_read)
{
	const struct bytes bare = BYTES(U64(FUNCTION), U64(64));
	const char *plain = "0-64 " AT_ENTRY ";";

	check(PLAIN, BYTES(1, 'e', 'h', 0, U64(1), X86_FACTORS, X86_ENTRY), bare, plain);
	check(PLAIN,
	      BYTES(1, 'z', 'P', 'L', 'R', 'S', 0, X86_FACTORS, 7, 0x9b, U32(1), 0x1b,
		    DW_EH_PE_udata4, X86_ENTRY),
	      BYTES(U32(FUNCTION), U32(64), 4, U32(0x3f3f3f3f)), "0-64 " AT_ENTRY " signal;");
	check(PLAIN, BYTES(1, 'z', 'R', 'X', 0, X86_FACTORS, 2, DW_EH_PE_udata4, 0x3f, X86_ENTRY),
	      FDE(DW_CFA_nop), plain);
	for (int variant = 0; variant < 4; variant++) {
		struct assembly format = { .is_debug_frame = variant & 1,
					   .is_64_bit = variant & 2 };

		check(format, BYTES(1, 0, X86_FACTORS, X86_ENTRY), bare, plain);
		check(format, BYTES(3, 0, 1, 0x78, 0x90, 0, X86_ENTRY), bare, plain);
		check(format, BYTES(4, 0, 8, 0, X86_FACTORS, X86_ENTRY), bare, plain);
		check(format, BYTES(4, 0, 4, 1, X86_FACTORS, X86_ENTRY),
		      BYTES(9, U32(FUNCTION), U32(64)), plain);
	}
}

static void put_function(struct assembly *out, uint64_t start, uint64_t size)
{
	put_entry(out, false, BYTES(U64(start), U64(size), 0));
}

TEST(fdes_are_ordered_and_discarded_ones_ignored)
{
	struct assembly assembly = { 0 };

	put_entry(&assembly, true, X86_CIE(DW_EH_PE_absptr));
	put_function(&assembly, FUNCTION + 0x100000, 8);
	put_function(&assembly, 0, 0x2000);
	put_function(&assembly, UINT64_MAX, 8);
	put(&assembly, 0, 4);
	put_function(&assembly, FUNCTION + 4, 0);
	put_function(&assembly, FUNCTION + 16, 8);
	put_function(&assembly, FUNCTION + 16, 8);
	put_function(&assembly, FUNCTION, 20);
	assert_string_equal(rows_of(&assembly),
			    "0-16 " AT_ENTRY ";16-24 " AT_ENTRY ";1048576-1048584 " AT_ENTRY ";");
	assert_int_equal(assembly.heard.count, 0);
}

static void check_damage(struct bytes fde, const char *problem)
{
	struct assembly assembly = { 0 };
	char warning[256];

	put_entry(&assembly, true, X86_CIE(DW_EH_PE_udata4));
	put_entry(&assembly, false, fde);
	put_entry(&assembly, false, BYTES(U32(FUNCTION + 64), U32(8), 0));
	assert_string_equal(rows_of(&assembly), "64-72 " AT_ENTRY ";");
	snprintf(warning, sizeof warning, ".eh_frame+0x16: %s; 1 of 2 functions skipped", problem);
	assert_string_equal(assembly.heard.last, warning);
}

TEST(a_damaged_program_costs_its_function_alone)
{
	check_damage(FDE(ADVANCE(1), 0x3f), "unknown call frame instruction");
	check_damage(FDE(DW_CFA_GNU_window_save), "unknown call frame instruction");
	check_damage(FDE(ADVANCE(1), DW_CFA_def_cfa, 7), "call frame instruction is cut short");
	check_damage(FDE(DW_CFA_def_cfa_expression, 9, 0), "call frame instruction is cut short");
	check_damage(FDE(DW_CFA_restore_state), "DW_CFA_restore_state has no state to restore");
	check_damage(FDE(DW_CFA_set_loc, U32(FUNCTION - 1)), "FDE moves its location backwards");
	check_damage(BYTES(U32(FUNCTION), 1), "FDE is cut short");
}

TEST(a_long_cie_cannot_be_made_to_run_without_bound)
{
	struct assembly assembly = { 0 };
	const uint8_t cie[250] = {
		1, 'z', 'R', 0, X86_FACTORS, 1, DW_EH_PE_udata2, X86_ENTRY, DW_CFA_remember_state
	};

	put_entry(&assembly, true, (struct bytes){ cie, sizeof cie });
	for (uint8_t i = 0; i < 19; i++)
		put_entry(&assembly, false, BYTES(i, FUNCTION >> 8, 1, 0, 0));
	assert_contains(rows_of(&assembly), "0-1 " AT_ENTRY);
	assert_contains(assembly.heard.last, "CIEs are too long");
}

TEST(random_damage_leaves_the_rows_in_order)
{
	struct assembly sound = { 0 };
	uint64_t seed = 1;

	put_entry(&sound, true, X86_CIE(DW_EH_PE_udata4));
	put_entry(&sound, false,
		  FDE(DW_CFA_remember_state, ADVANCE(4), DW_CFA_def_cfa_expression, 6, DW_OP_breg7,
		      8, DW_OP_dup, DW_OP_deref, DW_OP_swap, DW_OP_plus, ADVANCE(4),
		      DW_CFA_restore_state));
	put_entry(&sound, false,
		  BYTES(U32(FUNCTION + 64), U32(8), 0, DW_CFA_expression, 3, 2, DW_OP_breg6, 0));
	for (int round = 0; round < 20000; round++) {
		AUTO_FREE uint8_t *bytes = malloc(sound.size);
		struct cfi_section section = { round % 2 ? &arch_arm64 : &arch_x86_64,
					       .bytes = { bytes, sound.size } };
		AUTO(row_set) rows = { 0 };
		uint64_t end = 0;

		require(bytes);
		memcpy(bytes, sound.bytes, sound.size);
		for (int i = 0; i <= round % 3; i++)
			bytes[next_random(&seed) % sound.size] = (uint8_t)next_random(&seed);
		assert_succeeds(cfi_read_section(&section, &rows, NULL));
		VECTOR_EACH(row, &rows.rows) {
			assert_true(row->start >= end && row_end(row) > row->start);
			end = row_end(row);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_advance_starts_a_row),
		cmocka_unit_test(every_cfa_definition_is_understood),
		cmocka_unit_test(every_register_rule_is_understood),
		cmocka_unit_test(rules_that_mean_no_change_are_one_rule),
		cmocka_unit_test(remembered_states_nest_and_hold_the_cfa),
		cmocka_unit_test(arm64_tracks_the_link_register_and_its_signature),
		cmocka_unit_test(every_pointer_encoding_finds_the_function),
		cmocka_unit_test(every_kind_of_cie_is_read),
		cmocka_unit_test(fdes_are_ordered_and_discarded_ones_ignored),
		cmocka_unit_test(a_damaged_program_costs_its_function_alone),
		cmocka_unit_test(a_long_cie_cannot_be_made_to_run_without_bound),
		cmocka_unit_test(random_damage_leaves_the_rows_in_order),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
