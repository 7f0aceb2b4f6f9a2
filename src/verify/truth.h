/* The true call stack, from the calls, returns and signals seen. It uses no unwind data. */
#pragma once

#include "arch/instruction.h"
#include "base/map.h"
#include "base/vector.h"

/* The registers of a frame that are compared. */
struct frame_state {
	uint64_t pc, sp, fp;
};

enum true_kind {
	TRUE_CALL,
	TRUE_TRAMPOLINE,  /* Where a signal handler returns to. */
	TRUE_INTERRUPTED, /* What the signal interrupted. */
	TRUE_ASSUMED,	  /* Entered before stepping began, and taken from a walk. */
};

struct true_frame {
	struct frame_state state; /* As it will be when control is back there. */
	enum true_kind kind;
};

struct true_stack {
	VECTOR(struct true_frame) callers; /* Outermost first. */
	uint64_t base;			   /* The stack pointer of its first instruction. */
	bool is_open;			   /* Nothing is known of what lies outside `callers`. */
};

/* What the threads of a process share. All zero is empty. */
struct stack_pool {
	VECTOR(struct true_stack) suspended; /* Oldest first. */
	struct map returns; /* Hashes of where calls have returned, as setjmp does. */
};

/* One thread's. */
struct truth {
	struct true_stack stack;
	bool has_left_stack; /* Since the last call, the stack pointer was loaded with a far one. */
};

void stack_pool_deinit(struct stack_pool *pool);
MUST_CHECK struct error *stack_pool_copy(struct stack_pool *copy, const struct stack_pool *pool);

void truth_deinit(struct truth *truth);
/* Starts again with no callers. */
void truth_reset(struct truth *truth, uint64_t sp, bool is_open);
MUST_CHECK struct error *truth_copy(struct truth *copy, const struct truth *truth);
MUST_CHECK struct error *truth_push(struct truth *truth, struct frame_state state,
				    enum true_kind kind);

struct executed {
	const struct instruction *instruction, *next;
	struct frame_state before, after;
	bool is_sigreturn;
};

/* Sets `*is_transfer` if control went somewhere that neither a call nor its return leads. */
MUST_CHECK struct error *truth_follow(struct truth *truth, struct stack_pool *pool,
				      const struct executed *step, bool *is_transfer);
