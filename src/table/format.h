/*
 * The compact table, and how to search it. Compiles for BPF and for the host.
 *
 * A table is pages of 32-bit words: packed rules, general rules, entries, and an index for each
 * span of addresses. An index word says where the entries of one 1 KiB bucket begin. An entry
 * holds an offset in its bucket and the number of a packed rule, which applies up to the next
 * entry. The entries of a bucket never cross a page.
 */
#pragma once

#include "arch/native.h"
#include "rows/rule.h"

enum {
	TABLE_PAGE_BYTES = 4096,
	TABLE_PAGE_WORDS = TABLE_PAGE_BYTES / 4,
	TABLE_BUCKET_BITS = 10,
	TABLE_BUCKET_BYTES = 1 << TABLE_BUCKET_BITS,
	TABLE_RULE_BITS = 32 - TABLE_BUCKET_BITS,
	TABLE_RULE_MASK = (1 << TABLE_RULE_BITS) - 1,
};

/*
 * A packed rule is 64 bits:
 *
 *   0-23   the slots: where the return address and the callee-saved registers are; see arch/
 *   24-25  enum rule_source
 *   26     the CFA is based on the frame pointer, not the stack pointer
 *   28-31  enum packed_kind
 *   32-60  the CFA's offset
 *   61-63  never in a table: the runtime that has claimed the address, plus one
 */
enum packed_kind {
	PACKED_SIMPLE,
	PACKED_SLOW, /* Simple, but kept off the fast path. */
	PACKED_PLT,  /* The slots hold the threshold of a CFA_PLT. */
	PACKED_OUTERMOST,
	PACKED_NONE,	/* No source covers the address. */
	PACKED_UNKNOWN, /* A source does, but has no answer. */
	/* The kinds from here on are never cached. */
	PACKED_GENERAL, /* The offset is the word at which a general rule stands. */
	/* These come from the walker, not from a table. */
	PACKED_ANONYMOUS,
	PACKED_NO_CALL, /* Anonymous code, at an address that no call returns to. */
	PACKED_NO_FILE,
	PACKED_NO_MAPPING,
};

enum {
	PACKED_SLOTS_MASK = 0xffffff,
	PACKED_SOURCE_SHIFT = 24,
	PACKED_FROM_FP = 1 << 26,
	PACKED_KIND_SHIFT = 28,
	PACKED_OFFSET_MAX = (1 << 29) - 1,
	PACKED_RUNTIME_SHIFT = 61,
};

#define PACKED_RUNTIME_MASK (UINT64_C(7) << PACKED_RUNTIME_SHIFT)

static ALWAYS_INLINE uint64_t packed_of_kind(enum packed_kind kind)
{
	return (uint64_t)kind << PACKED_KIND_SHIFT;
}

static ALWAYS_INLINE enum packed_kind packed_kind(uint64_t rule)
{
	return (enum packed_kind)((uint32_t)rule >> PACKED_KIND_SHIFT);
}

static ALWAYS_INLINE unsigned packed_source(uint64_t rule)
{
	return rule >> PACKED_SOURCE_SHIFT & 3;
}

/* A rule that does not pack. Each has TABLE_GENERAL_WORDS to itself. */
struct general_rule {
	struct cfa_rule cfa;
	struct value_rule ra;
	uint64_t flags;
	struct value_rule registers[NATIVE_REGISTERS];
};

enum {
	TABLE_GENERAL_WORDS = 4 * NATIVE_REGISTERS
};
_Static_assert(sizeof(struct general_rule) <= sizeof(uint32_t) * TABLE_GENERAL_WORDS, "must fit");

/* Where to search for a range of a process's addresses. */
struct region {
	uint64_t start;
	uint64_t base; /* The address of the span's first bucket. */
	uint32_t size;
	uint32_t index, buckets;
	uint16_t runtime; /* The one that has claimed it, plus one; or 0. */
	uint16_t table;	  /* The environment's number for it, or one of these: */
};

#define REGION_ANONYMOUS UINT16_MAX
#define REGION_NO_FILE (UINT16_MAX - 1)
#define REGION_FILE_CLAIM UINT32_MAX /* An `index`; see struct claim. */

/* Addresses that have one rule. */
struct rule_extent {
	uint64_t start, size;
};

#define LIKELY(condition) __builtin_expect(!!(condition), 1)
#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* BPF has no such instruction, but nothing waits for a load whose value is not used. */
#define PREFETCH(object) ((void)*(volatile __typeof__(object) *)&(object))

/* Hides a value from the compiler, which would otherwise turn arithmetic into a branch. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

/* All ones or zero. BPF has no conditional move, and a branch may be mispredicted. */
static ALWAYS_INLINE uint64_t mask_if_negative(uint64_t value)
{
	OPAQUE(value);
	value = (uint64_t)((int64_t)value >> 63);
	OPAQUE(value);
	return value;
}
