#include "rows/cfi/operation.h"

#include <dwarf.h>

#include "base/numbers.h"
#include "rows/cfi/section.h"

void operand_push(struct operand_stack *stack, uint64_t value)
{
	if (stack->count == OPERAND_STACK_MAX)
		stack->failed = true;
	else
		stack->items[stack->count++] = value;
}

uint64_t operand_pop(struct operand_stack *stack)
{
	if (stack->count)
		return stack->items[--stack->count];
	stack->failed = true;
	return 0;
}

static bool set(struct operation *operation, enum operation_kind kind, uint64_t operand)
{
	operation->kind = kind;
	operation->operand = operand;
	return true;
}

static bool decode_constant(struct reader *reader, struct operation *operation, size_t size,
			    bool is_signed)
{
	return set(operation, OPERATION_CONSTANT,
		   is_signed ? (uint64_t)reader_signed(reader, size)
			     : reader_unsigned(reader, size));
}

/* As in GCC's unwinder, DW_OP_reg gives the register's value. */
static bool decode_register(struct reader *reader, struct operation *operation)
{
	uint8_t code = operation->code;
	bool has_offset = code == DW_OP_bregx || (code >= DW_OP_breg0 && code <= DW_OP_breg31);

	if (code == DW_OP_regx || code == DW_OP_bregx)
		operation->number = reader_uleb(reader);
	else
		operation->number = (uint64_t)(code - (has_offset ? DW_OP_breg0 : DW_OP_reg0));
	return set(operation, OPERATION_REGISTER, has_offset ? (uint64_t)reader_sleb(reader) : 0);
}

static bool decode_load(struct reader *reader, struct operation *operation)
{
	uint8_t code = operation->code;
	bool has_space = code == DW_OP_xderef || code == DW_OP_xderef_size;
	uint8_t size = code == DW_OP_deref || code == DW_OP_xderef ? 8 : reader_u8(reader);

	return size >= 1 && size <= 8 &&
	       set(operation, has_space ? OPERATION_SPACE_LOAD : OPERATION_LOAD, size);
}

/* An expression does not know its own address, so only an absolute pointer has a meaning. */
static bool decode_encoded_address(struct reader *reader, struct operation *operation)
{
	uint8_t encoding = reader_u8(reader);

	operation->kind = OPERATION_ADDRESS;
	return encoding < DW_EH_PE_pcrel && cfi_read_number(reader, encoding, &operation->operand);
}

static bool decode_operands(struct reader *reader, struct operation *operation)
{
	uint8_t code = operation->code;

	switch (code) {
	case DW_OP_nop:
		return set(operation, OPERATION_NOP, 0);
	case DW_OP_lit0 ... DW_OP_lit31:
		return set(operation, OPERATION_CONSTANT, (uint64_t)(code - DW_OP_lit0));
	case DW_OP_const1u:
	case DW_OP_const1s:
		return decode_constant(reader, operation, 1, code == DW_OP_const1s);
	case DW_OP_const2u:
	case DW_OP_const2s:
		return decode_constant(reader, operation, 2, code == DW_OP_const2s);
	case DW_OP_const4u:
	case DW_OP_const4s:
		return decode_constant(reader, operation, 4, code == DW_OP_const4s);
	case DW_OP_const8u:
	case DW_OP_const8s:
		return decode_constant(reader, operation, 8, code == DW_OP_const8s);
	case DW_OP_constu:
		return set(operation, OPERATION_CONSTANT, reader_uleb(reader));
	case DW_OP_consts:
		return set(operation, OPERATION_CONSTANT, (uint64_t)reader_sleb(reader));
	case DW_OP_addr:
		return set(operation, OPERATION_ADDRESS, reader_u64(reader));
	case DW_OP_GNU_encoded_addr:
		return decode_encoded_address(reader, operation);
	case DW_OP_reg0 ... DW_OP_regx:
	case DW_OP_bregx:
		return decode_register(reader, operation);
	case DW_OP_deref:
	case DW_OP_deref_size:
	case DW_OP_xderef:
	case DW_OP_xderef_size:
		return decode_load(reader, operation);
	case DW_OP_dup:
	case DW_OP_drop:
	case DW_OP_swap:
	case DW_OP_rot:
		return set(operation, OPERATION_SHUFFLE, 0);
	case DW_OP_over:
		return set(operation, OPERATION_SHUFFLE, 1);
	case DW_OP_pick:
		return set(operation, OPERATION_SHUFFLE, reader_u8(reader));
	case DW_OP_abs:
	case DW_OP_neg:
	case DW_OP_not:
		return set(operation, OPERATION_UNARY, 0);
	case DW_OP_plus_uconst:
		operation->code = DW_OP_plus;
		return set(operation, OPERATION_UNARY, reader_uleb(reader));
	case DW_OP_and ... DW_OP_mul:
	case DW_OP_or:
	case DW_OP_plus:
	case DW_OP_shl ... DW_OP_xor:
	case DW_OP_eq ... DW_OP_ne:
		return set(operation, OPERATION_BINARY, 0);
	case DW_OP_skip:
		return set(operation, OPERATION_JUMP, (uint64_t)reader_signed(reader, 2));
	case DW_OP_bra:
		return set(operation, OPERATION_BRANCH, (uint64_t)reader_signed(reader, 2));
	default:
		return false;
	}
}

bool operation_decode(struct reader *reader, struct operation *operation)
{
	*operation = (struct operation){ .code = reader_u8(reader) };
	return decode_operands(reader, operation) && !reader->failed;
}

void operation_shuffle(const struct operation *operation, struct operand_stack *stack)
{
	uint64_t top, second, third;

	switch (operation->code) {
	case DW_OP_drop:
		operand_pop(stack);
		break;
	case DW_OP_swap:
		top = operand_pop(stack);
		second = operand_pop(stack);
		operand_push(stack, top);
		operand_push(stack, second);
		break;
	case DW_OP_rot:
		top = operand_pop(stack);
		second = operand_pop(stack);
		third = operand_pop(stack);
		operand_push(stack, top);
		operand_push(stack, third);
		operand_push(stack, second);
		break;
	default:
		if (operation->operand < stack->count)
			operand_push(stack, stack->items[stack->count - 1 - operation->operand]);
		else
			stack->failed = true;
	}
}

static bool compare(uint8_t code, int64_t left, int64_t right)
{
	switch (code) {
	case DW_OP_eq:
		return left == right;
	case DW_OP_ge:
		return left >= right;
	case DW_OP_gt:
		return left > right;
	case DW_OP_le:
		return left <= right;
	case DW_OP_lt:
		return left < right;
	default:
		return left != right;
	}
}

static uint64_t compute(uint8_t code, uint64_t left, uint64_t right)
{
	switch (code) {
	case DW_OP_abs:
		return (int64_t)left < 0 ? -left : left;
	case DW_OP_neg:
		return -left;
	case DW_OP_not:
		return ~left;
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div: /* Dividing the least number by -1 would trap. */
		return (int64_t)right == -1 ? -left : (uint64_t)((int64_t)left / (int64_t)right);
	case DW_OP_mod:
		return left % right;
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return (uint64_t)((int64_t)left >> MIN(right, 63));
	default:
		return compare(code, (int64_t)left, (int64_t)right);
	}
}

bool operation_compute(uint8_t code, uint64_t left, uint64_t right, uint64_t *result)
{
	if (!right && (code == DW_OP_div || code == DW_OP_mod))
		return false;
	*result = compute(code, left, right);
	return true;
}
