/* Real libraries, row for row: each rule must give what libdw's gives on the same made-up frame. */
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <inttypes.h>

#include "base/hash.h"
#include "rows/cfi/cfi.h"
#include "rows/cfi/expression.h"
#include "system_files.h"

struct probe {
	const struct row_set *rows;
	uint64_t pc, cfa;
};

static uint64_t memory_at(uint64_t address)
{
	return hash_mix(1, address);
}

static uint64_t register_value(const struct probe *probe, uint64_t number)
{
	return probe->rows->arch == &arch_x86_64 && number == 16 ? probe->pc
								 : hash_mix(0x100, number);
}

static uint64_t apply(uint8_t code, uint64_t left, uint64_t right)
{
	switch (code) {
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_and:
		return left & right;
	case DW_OP_shl:
		return left << right;
	case DW_OP_ge:
		return (int64_t)left >= (int64_t)right;
	default:
		fail_msg("the oracle lacks operation %#x", code);
		return 0;
	}
}

static uint64_t evaluate_theirs(const struct probe *probe, const Dwarf_Op *ops, size_t count,
				bool is_location)
{
	uint64_t stack[32] = { 0 }, *top = stack + 8;

	require(count < 16);
	for (const Dwarf_Op *op = ops; op < ops + count; op++) {
		switch (op->atom) {
		case DW_OP_call_frame_cfa:
			*++top = probe->cfa;
			break;
		case DW_OP_lit0 ... DW_OP_lit31:
			*++top = (uint64_t)(op->atom - DW_OP_lit0);
			break;
		case DW_OP_const1u ... DW_OP_consts:
			*++top = op->number;
			break;
		case DW_OP_breg0 ... DW_OP_breg31:
			*++top = register_value(probe, (uint64_t)(op->atom - DW_OP_breg0)) +
				 op->number;
			break;
		case DW_OP_bregx:
			*++top = register_value(probe, op->number) + op->number2;
			break;
		case DW_OP_regx:
			return register_value(probe, op->number);
		case DW_OP_stack_value:
			return *top;
		case DW_OP_plus_uconst:
			*top += op->number;
			break;
		case DW_OP_deref:
			*top = memory_at(*top);
			break;
		case DW_OP_drop:
			top--;
			break;
		default:
			top--;
			*top = apply(op->atom, top[0], top[1]);
		}
	}
	return is_location ? memory_at(*top) : *top;
}

static bool read_register(void *probe, uint64_t number, uint64_t *value)
{
	*value = register_value(probe, number);
	return true;
}

static bool read_memory(__attribute__((unused)) void *probe, uint64_t address, size_t size,
			uint64_t *value)
{
	*value = memory_at(address);
	return size == sizeof *value;
}

static uint64_t evaluate_ours(struct probe *probe, int64_t number, const uint64_t *cfa)
{
	struct expression_frame frame = { read_register, read_memory, .context = probe };
	uint64_t result = 0;

	assert_true(
		expression_evaluate(row_set_expression(probe->rows, number), &frame, cfa, &result));
	return result;
}

static uint64_t our_cfa(struct probe *probe, const struct cfa_rule *rule)
{
	uint64_t sum = register_value(probe, rule->base) + (uint64_t)rule->offset +
		       register_value(probe, rule->index) * rule->scale;

	switch (rule->kind) {
	case CFA_SUM:
		return sum;
	case CFA_LOAD:
		return memory_at(sum) + (uint64_t)rule->addend;
	case CFA_PLT:
		return sum + ((int32_t)(probe->pc & 15) >= rule->addend ? 8 : 0);
	case CFA_EXPRESSION:
		return evaluate_ours(probe, rule->offset, NULL);
	default:
		return 0;
	}
}

static uint64_t our_value(struct probe *probe, const struct value_rule *rule)
{
	bool is_expression = rule->kind == VALUE_EXPRESSION || rule->kind == VALUE_EXPRESSION_LOAD;
	uint64_t base =
		rule->base == RULE_BASE_CFA ? probe->cfa : register_value(probe, rule->base);
	uint64_t value = is_expression ? evaluate_ours(probe, rule->offset, &probe->cfa)
				       : base + (uint64_t)rule->offset;

	return rule->kind == VALUE_LOAD || rule->kind == VALUE_EXPRESSION_LOAD ? memory_at(value)
									       : value;
}

static bool column_agrees(struct probe *probe, Dwarf_Frame *frame, int column,
			  const struct value_rule *rule, bool is_ra)
{
	Dwarf_Op storage[3], *ops;
	size_t count;
	uint64_t theirs;

	require(dwarf_frame_register(frame, column, storage, &ops, &count) == 0);
	/* libdw calls some registers undefined that have no rule at all. */
	if (!count && is_ra && ops)
		return rule->kind == VALUE_UNDEFINED;
	if (!count)
		return rule->kind == VALUE_SAME || (rule->kind == VALUE_UNDEFINED && ops);
	theirs = evaluate_theirs(probe, ops, count, true);
	if (rule->kind == VALUE_SAME)
		return theirs == (column == probe->rows->arch->sp
					  ? probe->cfa
					  : register_value(probe, (uint64_t)column));
	return theirs == our_value(probe, rule);
}

/* Returns the address up to which libdw's rule holds. */
static uint64_t compare_at(Dwarf_CFI *cfi, const struct row_set *rows, const struct rule *rule,
			   uint64_t pc)
{
	struct probe probe = { rows, pc, 0 };
	AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Addr end;
	Dwarf_Op *ops;
	size_t count;
	bool is_signal, agrees;
	int ra_column;

	require(dwarf_cfi_addrframe(cfi, pc, &frame) == 0);
	ra_column = dwarf_frame_info(frame, NULL, &end, &is_signal);
	require(dwarf_frame_cfa(frame, &ops, &count) == 0);
	probe.cfa = evaluate_theirs(&probe, ops, count, false);
	agrees = probe.cfa == our_cfa(&probe, &rule->cfa) &&
		 is_signal == !!(rule->flags & RULE_SIGNAL) &&
		 column_agrees(&probe, frame, ra_column, &rule->ra, true);
	for (int column = 0; column < rows->arch->register_count; column++)
		agrees &= column == ra_column ||
			  column_agrees(&probe, frame, column, &rule->registers[column], false);
	if (!agrees) {
		char text[512];

		rule_describe(rule, rows->arch, text, sizeof text);
		fail_msg("libdw disagrees at %#" PRIx64 " with %s", pc, text);
	}
	return rule->cfa.kind == CFA_PLT ? pc + 1 : end;
}

static void compare_with_libdw(const char *path)
{
	AUTO_PTR(elf_file) elf = open_or_skip(path);
	AUTO(row_set) rows = { 0 };
	AUTO(function_ranges) functions = { 0 };
	struct heard heard = { 0 };
	Elf *theirs = elf_version(EV_CURRENT) ? elf_begin(elf->fd, ELF_C_READ_MMAP, NULL) : NULL;
	Dwarf_CFI *cfi = dwarf_getcfi_elf(theirs);
	size_t function = 0;

	require(cfi);
	assert_succeeds(cfi_read_eh_frame(elf, &rows, &(struct warnings){ hear, &heard }));
	assert_succeeds(cfi_read_functions(elf, &functions));
	assert_string_equal(heard.last, "");
	assert_true(rows.rows.count > 1000);
	VECTOR_EACH(row, &rows.rows) {
		Dwarf_Frame *frame;

		for (uint64_t pc = row->start; pc < row_end(row);)
			pc = compare_at(cfi, &rows, row_set_rule(&rows, row->rule), pc);
		if (row->starts_function) {
			require(function < functions.ranges.count);
			assert_int_equal(row->start, functions.ranges.items[function++].start);
		}
		/* Functions are aligned, so one that we missed would start on such an address. */
		for (uint64_t pc = row_end(row);
		     row + 1 < rows.rows.items + rows.rows.count && pc < row[1].start;
		     pc = align_up(pc + 1, 16))
			assert_int_not_equal(dwarf_cfi_addrframe(cfi, pc, &frame), 0);
	}
	assert_int_equal(function, functions.ranges.count);
	dwarf_cfi_end(cfi);
	elf_end(theirs);
}

TEST(libc_agrees)
{
	compare_with_libdw(LIBRARIES "libc.so.6");
}

TEST(the_loader_agrees)
{
	compare_with_libdw(LOADER);
}

TEST(libstdcxx_agrees)
{
	compare_with_libdw(LIBRARIES "libstdc++.so.6");
}

TEST(libcrypto_agrees)
{
	compare_with_libdw(LIBRARIES "libcrypto.so.3");
}

TEST(libllvm_agrees)
{
	compare_with_libdw(LIBRARIES "libLLVM-14.so.1");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_agrees),	    cmocka_unit_test(the_loader_agrees),
		cmocka_unit_test(libstdcxx_agrees), cmocka_unit_test(libcrypto_agrees),
		cmocka_unit_test(libllvm_agrees),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
