/* The fields of an A64 instruction. */
#pragma once

#include "base/reader.h"

enum {
	WORD_SIZE = 4,
	X30 = 30,
	SP = 31, /* Or the zero register, by the instruction. */
};

#define WORD_NOP 0xd503201fU
#define WORD_BTI_C 0xd503245fU

/* 0, which is no instruction, past the end. */
static inline uint32_t word_at(struct bytes code, size_t index)
{
	uint32_t word = 0;

	if (code.size / WORD_SIZE > index)
		memcpy(&word, code.data + index * WORD_SIZE, sizeof word);
	return word;
}

static inline uint32_t field(uint32_t word, unsigned low, unsigned count)
{
	return word >> low & ((1U << count) - 1);
}

static inline int64_t signed_field(uint32_t word, unsigned low, unsigned count)
{
	return (int32_t)(word << (32 - low - count)) >> (32 - count);
}

static inline uint8_t register_field(uint32_t word, unsigned low)
{
	return (uint8_t)field(word, low, 5);
}

static inline bool is_wide(uint32_t word)
{
	return word >> 31;
}

/* What adr or adrp gives. */
static inline uint64_t relative_address(uint32_t word, uint64_t address)
{
	uint64_t distance = (uint64_t)(signed_field(word, 5, 19) * 4 + field(word, 29, 2));

	return is_wide(word) ? (address & ~UINT64_C(0xfff)) + (distance << 12) : address + distance;
}

/* The constant of a logical instruction: a run of ones, rotated, and repeated. 0 if it has none. */
static inline uint64_t bit_mask(uint32_t word)
{
	uint32_t length = field(word, 22, 1) << 6 | field(~word, 10, 6);
	unsigned size = 1U << (31 - __builtin_clz(length | 1));
	unsigned ones = (field(word, 10, 6) & (size - 1)) + 1;
	unsigned turn = field(word, 16, 6) & (size - 1);
	uint64_t mask;

	if (ones == size)
		return 0;
	mask = (UINT64_C(1) << ones) - 1;
	for (; size < 64; size *= 2)
		mask |= mask << size;
	mask = mask >> turn | mask << (-turn & 63);
	return is_wide(word) ? mask : (uint32_t)mask;
}
