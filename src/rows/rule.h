/*
 * A rule says how to find a frame's caller. It has no padding, so equal rules have equal bytes.
 * The walker reads `cfa_rule` and `value_rule` as they are, so this header also compiles for BPF.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
	RULE_REGISTERS = 32,
	RULE_BASE_CFA = 0xff, /* In place of a register number. */
};

/* How to find the CFA, which is the caller's stack pointer unless that has a rule of its own. */
enum cfa_kind {
	CFA_SUM,  /* base + offset + index * scale */
	CFA_LOAD, /* *(base + offset + index * scale) + addend */
	/* base + offset, and 8 more where (pc & 15) >= addend: a lazy-binding PLT on x86-64. */
	CFA_PLT,
	CFA_EXPRESSION, /* The DWARF expression whose number is `offset`. */
	CFA_UNKNOWN,	/* The source covers the address, but gives no usable answer. */
};

struct cfa_rule {
	uint8_t kind, base, index, scale; /* A scale of 0 means no index. */
	int32_t addend;
	int64_t offset;
};

/* How to find what a register held in the caller. */
enum value_kind {
	VALUE_SAME,	 /* Unchanged. For the return address: still in the link register. */
	VALUE_UNDEFINED, /* Lost. For the return address: this is an outermost frame. */
	VALUE_LOAD,	 /* *(base + offset) */
	VALUE_SUM,	 /* base + offset */
	/* The DWARF expression whose number is `offset` gives its address, or gives the value. */
	VALUE_EXPRESSION_LOAD,
	VALUE_EXPRESSION,
	VALUE_UNKNOWN, /* Somewhere that a rule cannot name, such as a vector register. */
};

struct value_rule {
	uint8_t kind, base;
	uint16_t zero;
	int32_t offset;
};

/* Where a rule came from. */
enum rule_source {
	SOURCE_CFI,
	SOURCE_SFRAME,
	SOURCE_CODE,
	SOURCE_FRAME_POINTER,
	SOURCE_COUNT,
};

enum rule_flag {
	RULE_SIGNAL = 1,     /* The caller was interrupted: its PC is no return address. */
	RULE_RA_SIGNED = 2,  /* arm64 pointer authentication, */
	RULE_KEY_B = 4,	     /* with this key. */
	RULE_NEW_THREAD = 8, /* Just after clone: outermost if the result register is zero. */
	RULE_INJECTED = 16,  /* With RULE_SIGNAL: this is a function, not a handler's trampoline. */
};

struct rule {
	struct cfa_rule cfa;
	struct value_rule ra;
	uint32_t flags;
	uint32_t source;
	/* On arm64, x30's rule stands in `ra`, and here is VALUE_SAME. */
	struct value_rule registers[RULE_REGISTERS];
};
