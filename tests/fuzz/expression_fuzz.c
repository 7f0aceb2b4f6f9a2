/*
 * A DWARF expression, after a byte that chooses the architecture and the frame. Whatever rule it
 * is reduced to must give what evaluating it gives.
 */
#include "base/hash.h"
#include "fuzz_rows.h"
#include "rows/cfi/expression.h"
#include "rows/cfi/reduce.h"

struct machine {
	const struct arch *arch;
	uint64_t seed;
};

/* The CFA counts as register RULE_BASE_CFA. The seed's high bits run the PC through a PLT stub. */
static uint64_t register_of(const struct machine *machine, uint64_t number)
{
	return hash_mix(machine->seed, number) << 4 | machine->seed >> 4;
}

static uint64_t word_at(uint64_t address)
{
	return hash_mix(1, address);
}

static bool read_register(void *context, uint64_t number, uint64_t *value)
{
	const struct machine *machine = context;

	*value = register_of(machine, number);
	return number < machine->arch->register_count || number == machine->arch->ra_column;
}

static bool read_memory(void *context, uint64_t address, size_t size, uint64_t *value)
{
	(void)context;
	FUZZ_REQUIRE(size >= 1 && size <= 8);
	*value = word_at(address) & UINT64_MAX >> (64 - 8 * size);
	return true;
}

static uint64_t apply_cfa(const struct machine *machine, struct cfa_rule rule)
{
	uint64_t sum = register_of(machine, rule.base) + (uint64_t)rule.offset +
		       register_of(machine, rule.index) * rule.scale;
	uint64_t pc = register_of(machine, machine->arch->ra_column);

	if (rule.kind == CFA_LOAD)
		return word_at(sum) + (uint64_t)rule.addend;
	if (rule.kind == CFA_PLT)
		return sum + ((int32_t)(pc & 15) >= rule.addend ? 8 : 0);
	FUZZ_REQUIRE(rule.kind == CFA_SUM);
	return sum;
}

static uint64_t apply_value(const struct machine *machine, struct value_rule rule)
{
	uint64_t sum = register_of(machine, rule.base) + (uint64_t)rule.offset;

	FUZZ_REQUIRE(rule.kind == VALUE_SUM || rule.kind == VALUE_LOAD);
	return rule.kind == VALUE_LOAD ? word_at(sum) : sum;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of((struct bytes){ data, size }, "input");
	uint8_t seed = reader_u8(&input);
	struct bytes expression = fuzz_rest(&input);
	struct machine machine = { fuzz_arch(seed & 1), seed };
	const struct expression_frame frame = { read_register, read_memory, &machine, 0x7000 };
	uint64_t cfa = register_of(&machine, RULE_BASE_CFA), value, constant;
	struct cfa_rule cfa_rule;
	struct value_rule rule;
	bool has_value;

	has_value = expression_evaluate(expression, &frame, NULL, &value);
	if (reduce_cfa_expression(expression, machine.arch, &cfa_rule) && has_value)
		FUZZ_REQUIRE(apply_cfa(&machine, cfa_rule) == value);
	has_value = expression_evaluate(expression, &frame, &cfa, &value);
	if (reduce_value_expression(expression, machine.arch, false, &rule) && has_value)
		FUZZ_REQUIRE(apply_value(&machine, rule) == value);
	if (reduce_value_expression(expression, machine.arch, true, &rule) && has_value)
		FUZZ_REQUIRE(apply_value(&machine, rule) == word_at(value));
	if (reduce_to_constant(expression, machine.arch, &constant) && has_value)
		FUZZ_REQUIRE(constant == value);
	return 0;
}
