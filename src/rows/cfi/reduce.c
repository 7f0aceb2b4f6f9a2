/* The expression runs on symbols: each value is a constant plus multiples of unknowns. */
#include "rows/cfi/reduce.h"

#include <dwarf.h>

#include "rows/cfi/operation.h"

/* The general registers come first. */
enum unknown {
	UNKNOWN_CFA = RULE_REGISTERS,
	UNKNOWN_LOADED, /* The one word that the expression may load. */
	UNKNOWN_PC,
	UNKNOWN_PC_LOW,	 /* pc & 15 */
	UNKNOWN_PC_PAST, /* (pc & 15) >= threshold */
	UNKNOWN_COUNT,
};

enum {
	SUMS_MAX = 48,
	PLT_ENTRY_SIZE = 16,
};

struct sum {
	uint64_t constant;
	uint64_t times[UNKNOWN_COUNT];
};

struct reduction {
	const struct arch *arch;
	struct operand_stack stack; /* Of indexes into `sums`. */
	struct sum sums[SUMS_MAX];
	size_t sum_count;
	const struct sum *load_address;
	uint64_t threshold; /* 0 until the expression tests the PC. */
};

static unsigned count_terms(const struct sum *sum)
{
	unsigned count = 0;

	for (size_t i = 0; i < UNKNOWN_COUNT; i++)
		count += sum->times[i] != 0;
	return count;
}

/* Whether the sum is this unknown plus a constant. */
static bool is_based_on(const struct sum *sum, size_t unknown)
{
	return sum->times[unknown] == 1 && count_terms(sum) == 1;
}

static bool is_exactly(const struct sum *sum, size_t unknown)
{
	return is_based_on(sum, unknown) && !sum->constant;
}

static bool fits_32_bits(uint64_t value)
{
	return (int64_t)value == (int32_t)value;
}

static bool add_multiple(struct sum *total, const struct sum *sum, uint64_t factor)
{
	total->constant += sum->constant * factor;
	for (size_t i = 0; i < UNKNOWN_COUNT; i++)
		total->times[i] += sum->times[i] * factor;
	return true;
}

/* A comparison of (pc & 15) with `bound`, in any of its four forms. */
static bool test_pc(struct reduction *reduction, uint8_t code, bool pc_is_left, uint64_t bound,
		    struct sum *result)
{
	bool holds_above = (code == DW_OP_ge || code == DW_OP_gt) == pc_is_left;
	bool holds_at_bound = code == DW_OP_ge || code == DW_OP_le;

	if (reduction->threshold || bound >= PLT_ENTRY_SIZE)
		return false;
	reduction->threshold = bound + (holds_above != holds_at_bound);
	result->constant = !holds_above;
	result->times[UNKNOWN_PC_PAST] = holds_above ? 1 : UINT64_MAX;
	return reduction->threshold != 0;
}

/* `result` starts as zero. */
static bool combine(struct reduction *reduction, uint8_t code, const struct sum *left,
		    const struct sum *right, struct sum *result)
{
	bool right_is_constant = !count_terms(right);
	const struct sum *variable = right_is_constant ? left : right;
	const struct sum *other = right_is_constant ? right : left;
	uint64_t constant = other->constant;

	if (!count_terms(variable))
		return operation_compute(code, left->constant, right->constant, &result->constant);
	if (code == DW_OP_plus || code == DW_OP_minus)
		return add_multiple(result, left, 1) &&
		       add_multiple(result, right, code == DW_OP_plus ? 1 : UINT64_MAX);
	if (count_terms(other))
		return false;
	switch (code) {
	case DW_OP_neg:
		return add_multiple(result, variable, UINT64_MAX);
	case DW_OP_mul:
		return add_multiple(result, variable, constant);
	case DW_OP_shl:
		return right_is_constant && constant < 64 &&
		       add_multiple(result, variable, UINT64_C(1) << constant);
	case DW_OP_and:
		result->times[UNKNOWN_PC_LOW] = 1;
		return is_exactly(variable, UNKNOWN_PC) && constant == PLT_ENTRY_SIZE - 1;
	case DW_OP_ge ... DW_OP_lt:
		return is_exactly(variable, UNKNOWN_PC_LOW) &&
		       test_pc(reduction, code, right_is_constant, constant, result);
	default:
		return false;
	}
}

static const struct sum *pop(struct reduction *reduction)
{
	return &reduction->sums[operand_pop(&reduction->stack)];
}

static bool push(struct reduction *reduction, const struct sum *sum)
{
	if (reduction->sum_count == SUMS_MAX)
		return false;
	reduction->sums[reduction->sum_count] = *sum;
	operand_push(&reduction->stack, reduction->sum_count++);
	return true;
}

static bool execute(struct reduction *reduction, const struct operation *operation)
{
	struct sum operand = { .constant = operation->operand }, result = { 0 };
	const struct sum *right = &operand;

	switch (operation->kind) {
	case OPERATION_NOP:
		return true;
	case OPERATION_SHUFFLE:
		operation_shuffle(operation, &reduction->stack);
		return true;
	case OPERATION_CONSTANT:
		return push(reduction, &operand);
	case OPERATION_REGISTER:
		if (operation->number < reduction->arch->register_count)
			operand.times[operation->number] = 1;
		else if (operation->number == reduction->arch->ra_column) /* rip */
			operand.times[UNKNOWN_PC] = 1;
		else
			return false;
		return push(reduction, &operand);
	case OPERATION_LOAD:
		if (reduction->load_address || operation->operand != sizeof(uint64_t))
			return false;
		reduction->load_address = pop(reduction);
		result.times[UNKNOWN_LOADED] = 1;
		return push(reduction, &result);
	case OPERATION_UNARY:
	case OPERATION_BINARY:
		if (operation->kind == OPERATION_BINARY)
			right = pop(reduction);
		return combine(reduction, operation->code, pop(reduction), right, &result) &&
		       push(reduction, &result);
	default:
		return false;
	}
}

/* NULL if the expression is no sum. */
static const struct sum *run(struct reduction *reduction, struct bytes expression,
			     bool starts_with_cfa)
{
	static const struct sum cfa = { .times[UNKNOWN_CFA] = 1 };
	struct reader program = reader_of(expression, "expression");
	const struct sum *result;

	if (starts_with_cfa)
		push(reduction, &cfa);
	while (!reader_done(&program)) {
		struct operation operation;

		if (!operation_decode(&program, &operation) || !execute(reduction, &operation))
			return NULL;
	}
	result = pop(reduction);
	return reduction->stack.failed ? NULL : result;
}

/* Sets base, index, scale and offset. Of two unscaled registers, the stack pointer is the base. */
static bool match_indexed(const struct sum *sum, const struct arch *arch, struct cfa_rule *rule)
{
	unsigned matched = 0;

	for (uint8_t i = 0; i < arch->register_count; i++) {
		if (sum->times[i] == 1 && (!matched || i == arch->sp)) {
			rule->base = i;
			matched = 1;
		}
	}
	for (uint8_t i = 0; i < arch->register_count && matched == 1; i++) {
		if (i != rule->base && sum->times[i] && sum->times[i] <= UINT8_MAX) {
			rule->index = i;
			rule->scale = (uint8_t)sum->times[i];
			matched = 2;
		}
	}
	rule->offset = (int64_t)sum->constant;
	return matched && matched == count_terms(sum);
}

bool reduce_cfa_expression(struct bytes expression, const struct arch *arch, struct cfa_rule *rule)
{
	struct reduction reduction = { .arch = arch };
	const struct sum *result = run(&reduction, expression, false);
	struct cfa_rule found = { .kind = CFA_SUM };
	struct sum sum;

	if (!result)
		return false;
	sum = *result;
	if (is_based_on(result, UNKNOWN_LOADED) && fits_32_bits(result->constant)) {
		found = (struct cfa_rule){ .kind = CFA_LOAD, .addend = (int32_t)result->constant };
		sum = *reduction.load_address;
	} else if (result->times[UNKNOWN_PC_PAST] == sizeof(uint64_t) && count_terms(result) == 2) {
		found = (struct cfa_rule){ .kind = CFA_PLT,
					   .addend = (int32_t)reduction.threshold };
		sum.times[UNKNOWN_PC_PAST] = 0;
	}
	if (!match_indexed(&sum, arch, &found))
		return false;
	*rule = found;
	return true;
}

bool reduce_value_expression(struct bytes expression, const struct arch *arch, bool gives_address,
			     struct value_rule *rule)
{
	struct reduction reduction = { .arch = arch };
	const struct sum *sum = run(&reduction, expression, true);
	bool loads = gives_address;

	if (sum && !gives_address && is_exactly(sum, UNKNOWN_LOADED)) {
		sum = reduction.load_address;
		loads = true;
	}
	if (!sum || !fits_32_bits(sum->constant))
		return false;
	for (size_t base = 0; base <= UNKNOWN_CFA; base++) {
		if (!is_based_on(sum, base))
			continue;
		*rule = (struct value_rule){ .kind = loads ? VALUE_LOAD : VALUE_SUM,
					     .base = base == UNKNOWN_CFA ? RULE_BASE_CFA
									 : (uint8_t)base,
					     .offset = (int32_t)sum->constant };
		return true;
	}
	return false;
}

bool reduce_to_constant(struct bytes expression, const struct arch *arch, uint64_t *constant)
{
	struct reduction reduction = { .arch = arch };
	const struct sum *sum = run(&reduction, expression, true);

	if (!sum || count_terms(sum))
		return false;
	*constant = sum->constant;
	return true;
}
