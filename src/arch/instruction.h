/* An instruction, reduced to what bears on unwinding: where it goes, and what it does to values. */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"

enum {
	LONGEST_INSTRUCTION = 15,
	SCRATCH_REGISTER = 32, /* Within one instruction. Holds where an indirect jump goes. */
	NO_REGISTER = 0xff,
};

enum flow {
	FLOW_NEXT,
	FLOW_JUMP,
	FLOW_BRANCH,
	FLOW_CALL,
	FLOW_RETURN,
	FLOW_SYSTEM_CALL,
	FLOW_STOP, /* A trap. */
};

enum condition {
	IF_OTHER,
	IF_EQUAL,
	IF_NOT_EQUAL,
	IF_ABOVE, /* As in the check of a jump table's bounds. */
	IF_NOT_ABOVE,
};

/* What a return address is signed with. */
enum signing {
	SIGNING_NONE,
	SIGNING_KEY_A,
	SIGNING_KEY_B,
};

enum effect_kind {
	EFFECT_SUM,		 /* to = from + amount; with no `from`, a constant */
	EFFECT_ADD,		 /* to = to + from */
	EFFECT_SUBTRACT,	 /* to = to - from */
	EFFECT_LOW_BYTE,	 /* the lowest byte of to = amount */
	EFFECT_ALIGN,		 /* to is rounded down */
	EFFECT_LOAD,		 /* to = *(from + amount) */
	EFFECT_LOAD_ENTRY,	 /* to = some entry, of `size` bytes, of a table at from + amount */
	EFFECT_STORE,		 /* *(to + amount) = from, or with no `from`, `size` other bytes */
	EFFECT_COMPARE,		 /* The condition now says how to and from compare. */
	EFFECT_LIMIT,		 /* The same for to and amount. */
	EFFECT_HIGH_HALF,	 /* bits 16 to 31 of to = those of amount */
	EFFECT_ADD_WORDS,	 /* to = to + 4 * from */
	EFFECT_ADD_SIGNED_WORDS, /* The same, with a narrow from that is signed. */
	EFFECT_SIGN,		 /* The return address now has the enum signing in amount. */
};

struct effect {
	uint8_t kind, to, from, size;
	int32_t amount;
};

struct instruction {
	uint64_t address;
	uint64_t target; /* Of a direct jump, branch or call. */
	uint64_t data;	 /* A fixed address that it names, such as an indirect call's slot; or 0. */
	uint32_t clobbers; /* A bit for each register that it changes in some other way. */
	uint8_t length, flow, condition;
	bool is_indirect;
	bool is_relative; /* Its bytes would mean something else at another address. */
	bool is_padding;  /* Of a kind that fills the room between functions. */
	uint8_t effect_count;
	struct effect effects[3]; /* In order. Those of a call or return leave out the stack. */
};

/* False if `code` does not begin with a whole instruction, or the architecture has no decoder. */
bool instruction_decode(const struct arch *arch, struct bytes code, uint64_t address,
			struct instruction *instruction);

/* In assembly language, for people. */
bool instruction_format(const struct arch *arch, struct bytes code, uint64_t address, char *text,
			size_t size);

static inline uint64_t instruction_end(const struct instruction *instruction)
{
	return instruction->address + instruction->length;
}

static inline bool instruction_falls_through(const struct instruction *instruction)
{
	return instruction->flow != FLOW_JUMP && instruction->flow != FLOW_RETURN &&
	       instruction->flow != FLOW_STOP;
}
