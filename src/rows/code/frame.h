/*
 * What is known of the registers and the stack at an instruction, in terms of what they held at
 * some origin. For a frame that gives rules, the origin is the function's entry.
 */
#pragma once

#include "arch/instruction.h"
#include "rows/rule.h"

enum symbol_kind {
	SYMBOL_UNKNOWN,
	SYMBOL_SUM,	 /* base + offset */
	SYMBOL_LOADED,	 /* What the origin had in memory at base + offset. */
	SYMBOL_CONSTANT, /* offset */
	SYMBOL_ENTRY,	 /* From a table at `offset`, whose entries have `base` bytes. */
	/* The frame's `case_origin`, plus such an entry: */
	SYMBOL_CASE_BYTES,	  /* signed, */
	SYMBOL_CASE_WORDS,	  /* unsigned and times 4, */
	SYMBOL_CASE_SIGNED_WORDS, /* or signed and times 4. */
};

enum {
	CALL_ALIGNMENT = 16 /* Of the stack pointer, on both architectures. */
};

/* A base is a register's value at the origin or, from here on, a realigned stack pointer. */
enum {
	FIRST_ALIGNED_BASE = 64,
	FRAME_SLOTS = 14
};

struct symbol {
	uint16_t kind, base;
	int32_t offset;
};

struct frame_slot {
	struct symbol address, value;
};

struct frame {
	struct symbol registers[SCRATCH_REGISTER + 1];
	struct frame_slot slots[FRAME_SLOTS]; /* Only of values that a rule might want. */
	/* Just after a call that may be a stack probe: the size that it was given. */
	int32_t probed;
	int32_t case_origin;
	uint16_t limit;	     /* The constant last compared with, */
	uint16_t case_count; /* and once a branch has left what is above it, one more. Or 0. */
	uint8_t signing;     /* In a look ahead: the origin's, once `knows_signing`. */
	bool knows_signing;
	bool relies_on_fp; /* Its function does more with a frame pointer than keep it. */
	uint8_t slot_count;
	uint8_t compared[2];
	bool is_outermost;
	bool may_be_new_thread; /* Just after clone, where parent and child run the same code. */
	bool is_lookahead;	/* The origin is anywhere, so any memory may hold a saved value. */
};

static inline bool symbol_equals(struct symbol a, struct symbol b)
{
	return a.kind == b.kind && a.base == b.base && a.offset == b.offset;
}

static inline struct symbol symbol_of_register(unsigned number)
{
	return (struct symbol){ SYMBOL_SUM, (uint16_t)number, 0 };
}

static inline bool symbol_is_case(struct symbol symbol)
{
	return symbol.kind >= SYMBOL_ENTRY;
}

struct symbol symbol_plus(struct symbol symbol, int64_t amount);

void frame_at_origin(struct frame *frame, const struct arch *arch);

struct symbol frame_load(const struct frame *frame, struct symbol address);
/* Gives whether the slots changed. */
bool frame_store(struct frame *frame, const struct arch *arch, struct symbol address,
		 struct symbol value, unsigned size);

/* Runs an instruction, and a call to its return. False if no rule can have changed. */
bool frame_run(struct frame *frame, const struct arch *arch, const struct instruction *instruction);

static inline bool frame_compares_sp(const struct frame *frame, const struct arch *arch)
{
	return frame->compared[0] == arch->sp || frame->compared[1] == arch->sp;
}

/* Whether a system call made now would end the thread. */
bool frame_ends_thread(const struct frame *frame, const struct arch *arch);

/* Adds what it means that a branch, which has been run, was taken or not. False if nothing. */
bool frame_take_branch(struct frame *frame, const struct arch *arch,
		       const struct instruction *branch, bool is_taken);

/* Keeps only what `other` agrees with. Gives whether `frame` changed. */
bool frame_merge(struct frame *frame, const struct frame *other);
