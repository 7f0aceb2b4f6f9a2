/* The operations of a DWARF expression: what evaluating one and reducing one have in common. */
#pragma once

#include "base/reader.h"

enum {
	OPERAND_STACK_MAX = 64
};

enum operation_kind {
	OPERATION_NOP,
	OPERATION_CONSTANT,   /* Pushes `operand`. */
	OPERATION_ADDRESS,    /* Pushes `operand` plus the load bias. */
	OPERATION_REGISTER,   /* Pushes register `number` plus `operand`. */
	OPERATION_LOAD,	      /* Of `operand` bytes. */
	OPERATION_SPACE_LOAD, /* The same, with an address space under the address. */
	OPERATION_SHUFFLE,
	OPERATION_UNARY, /* Arithmetic on the top of the stack and `operand`. */
	OPERATION_BINARY,
	OPERATION_JUMP, /* By `operand` bytes. */
	OPERATION_BRANCH,
};

struct operation {
	enum operation_kind kind;
	uint8_t code; /* The DW_OP, for a shuffle or arithmetic. */
	uint64_t number, operand;
};

/* Like a reader, it stays failed once it has overflowed or run dry. */
struct operand_stack {
	uint64_t items[OPERAND_STACK_MAX];
	size_t count;
	bool failed;
};

void operand_push(struct operand_stack *stack, uint64_t value);
uint64_t operand_pop(struct operand_stack *stack);

/* False if it is cut short, unknown, or has no meaning in call frame information. */
bool operation_decode(struct reader *reader, struct operation *operation);
void operation_shuffle(const struct operation *operation, struct operand_stack *stack);
/* False for a division by zero. */
bool operation_compute(uint8_t code, uint64_t left, uint64_t right, uint64_t *result);
