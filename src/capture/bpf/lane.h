/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * The ring buffer's lock and bookkeeping cost a tenth of a sample. So the sampler puts whole stacks
 * in a lane: a small ring of its CPU's own, which needs neither. Compiles for BPF and for the host.
 *
 * Each record follows its size in words, which is written last, and is followed by a zero.
 * Positions count words and never wrap. A record begins at its position modulo LANE_WORDS, and runs
 * on into the spare words.
 */
#pragma once

#include "table/format.h"

enum {
	LANE_WORDS = 2048,
	LANE_LONGEST_RECORD = 256, /* Words. */
	LANE_STRIDE = 8,	   /* Records are copied in whole multiples of this. */
	/* With no more than this unread, the longest record fits between two sizes. */
	LANE_FULL = LANE_WORDS - LANE_LONGEST_RECORD - 2,
};

struct lane {
	uint64_t consumed; /* By user space. */
	uint64_t padding[7];
	uint64_t words[LANE_WORDS + LANE_LONGEST_RECORD];
};

struct lane_writer {
	uint64_t written;
	uint64_t consumed; /* As it was when last read. */
};

/* Makes the stores before it visible first. BPF has no such store until Linux 6.15. */
static ALWAYS_INLINE void store_last(uint64_t *place, uint64_t value)
{
	__asm__ volatile("" ::: "memory");
	if (NATIVE_ORDERS_STORES)
		*(volatile uint64_t *)place = value;
	else
		(void)__atomic_exchange_n(place, value, __ATOMIC_SEQ_CST);
}

/* False if the record is too long, or the lane too full. */
static ALWAYS_INLINE bool lane_put(struct lane *lane, struct lane_writer *writer,
				   const uint64_t *record, uint64_t words)
{
	uint64_t *size = &lane->words[writer->written % LANE_WORDS];

	if (UNLIKELY(words > LANE_LONGEST_RECORD))
		return false;
	if (UNLIKELY(writer->written - writer->consumed > LANE_FULL)) {
		writer->consumed = *(volatile uint64_t *)&lane->consumed;
		if (writer->written - writer->consumed > LANE_FULL)
			return false;
	}
#pragma GCC unroll 1
	for (uint64_t done = 0; done < LANE_LONGEST_RECORD && done < words; done += LANE_STRIDE) {
		uint64_t at = done;

		/* Newer verifiers forget a loop counter's range, so it needs a mask. */
		OPAQUE(at);
		at &= LANE_LONGEST_RECORD - LANE_STRIDE;
		__builtin_memcpy(size + 1 + at, record + at, LANE_STRIDE * sizeof *record);
	}
	writer->written += 1 + words;
	lane->words[writer->written % LANE_WORDS] = 0;
	store_last(size, words);
	return true;
}
