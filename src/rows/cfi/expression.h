/* Evaluating the DWARF expressions that fit no simpler rule. */
#pragma once

#include "base/reader.h"

/* The frame in which an expression runs. A callback returns false for what it does not have. */
struct expression_frame {
	bool (*read_register)(void *context, uint64_t number, uint64_t *value);
	/* `size` is 1 to 8 bytes, and the value is zero-extended. */
	bool (*read_memory)(void *context, uint64_t address, size_t size, uint64_t *value);
	void *context;
	uint64_t load_bias; /* Added to the operand of DW_OP_addr. */
};

/*
 * `cfa` starts on the stack, for a register's rule; it is NULL for the rule of the CFA itself.
 * False if the expression is damaged, runs too long, or needs what the frame does not have.
 */
bool expression_evaluate(struct bytes expression, const struct expression_frame *frame,
			 const uint64_t *cfa, uint64_t *result);
