#include "rows/cfi/expression.h"

#include "rows/cfi/operation.h"

enum {
	STEPS_MAX = 10000 /* An expression can loop. */
};

static bool execute(const struct operation *operation, const struct expression_frame *frame,
		    struct reader *program, struct operand_stack *stack)
{
	uint64_t value = operation->operand, top;

	switch (operation->kind) {
	case OPERATION_NOP:
		return true;
	case OPERATION_SHUFFLE:
		operation_shuffle(operation, stack);
		return true;
	case OPERATION_JUMP:
	case OPERATION_BRANCH:
		if (operation->kind == OPERATION_JUMP || operand_pop(stack))
			reader_seek(program, program->offset + operation->operand);
		return !program->failed;
	case OPERATION_CONSTANT:
		break;
	case OPERATION_ADDRESS:
		value += frame->load_bias;
		break;
	case OPERATION_REGISTER:
		if (!frame->read_register(frame->context, operation->number, &top))
			return false;
		value += top;
		break;
	case OPERATION_LOAD:
	case OPERATION_SPACE_LOAD:
		top = operand_pop(stack);
		if (operation->kind == OPERATION_SPACE_LOAD)
			operand_pop(stack); /* A process has only one address space. */
		if (stack->failed ||
		    !frame->read_memory(frame->context, top, operation->operand, &value))
			return false;
		break;
	case OPERATION_UNARY:
	case OPERATION_BINARY:
		top = operation->kind == OPERATION_BINARY ? operand_pop(stack) : operation->operand;
		if (!operation_compute(operation->code, operand_pop(stack), top, &value))
			return false;
		break;
	}
	operand_push(stack, value);
	return true;
}

bool expression_evaluate(struct bytes expression, const struct expression_frame *frame,
			 const uint64_t *cfa, uint64_t *result)
{
	struct reader program = reader_of(expression, "expression");
	struct operand_stack stack = { 0 };

	if (cfa)
		operand_push(&stack, *cfa);
	for (unsigned steps = 0; !reader_done(&program); steps++) {
		struct operation operation;

		if (steps == STEPS_MAX || !operation_decode(&program, &operation) ||
		    !execute(&operation, frame, &program, &stack) || stack.failed)
			return false;
	}
	*result = operand_pop(&stack);
	return !stack.failed;
}
