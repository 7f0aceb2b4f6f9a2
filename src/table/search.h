/*
 * Searching a table, for BPF and for the host. The including file first defines
 *
 *   const uint32_t *table_page(const void *table, uint32_t number);   NULL past the end
 */
#pragma once

#include "table/format.h"

/* The word at `position`, rounded down to a multiple of `alignment` words. */
static ALWAYS_INLINE const uint32_t *table_at(const void *table, uint32_t position,
					      uint32_t alignment)
{
	const uint32_t *page = table_page(table, position / TABLE_PAGE_WORDS);
	uint64_t word = position;

	if (!page)
		return 0;
	OPAQUE(word);
	return page + (word & (TABLE_PAGE_WORDS - alignment));
}

/*
 * The place of the last of `count` entries that is at most `key`, or else of the first. With no
 * branch on the entries, there is nothing to mispredict, and the verifier has few paths to follow.
 */
static ALWAYS_INLINE uint64_t table_bisect(const uint32_t *page, uint64_t first, uint64_t count,
					   uint64_t key)
{
	/* They seldom take more than two cache lines, which can be fetched together. */
	PREFETCH(page[first % TABLE_PAGE_WORDS]);
	PREFETCH(page[(first + count) % TABLE_PAGE_WORDS]);
	for (int round = 0; round < TABLE_BUCKET_BITS && count > 1; round++) {
		uint64_t half = count / 2;

		first += half & ~mask_if_negative(key - page[(first + half) % TABLE_PAGE_WORDS]);
		count -= half;
	}
	return first;
}

/*
 * The packed rule for `address`, which lies in `region`. `extent` is set to addresses around it
 * that have that rule too. It may reach out of the region.
 */
static ALWAYS_INLINE uint64_t table_search(const void *table, const struct region *region,
					   uint64_t address, struct rule_extent *extent)
{
	uint64_t offset = address - region->base, bucket = offset >> TABLE_BUCKET_BITS;
	uint32_t key = (uint32_t)offset << TABLE_RULE_BITS | TABLE_RULE_MASK;
	uint32_t place = region->index + (uint32_t)bucket, first, count, entry;
	uint64_t found, from = 0, to = TABLE_BUCKET_BYTES;
	const uint32_t *word;

	*extent = (struct rule_extent){ address, 1 };
	if (bucket >= region->buckets || !(word = table_page(table, place / TABLE_PAGE_WORDS)))
		return packed_of_kind(PACKED_NONE);
	first = word[place % TABLE_PAGE_WORDS];
	if (UNLIKELY(++place % TABLE_PAGE_WORDS == 0) &&
	    !(word = table_page(table, place / TABLE_PAGE_WORDS)))
		return packed_of_kind(PACKED_NONE);
	OPAQUE(place);
	count = word[place % TABLE_PAGE_WORDS] - first;
	if (!(word = table_page(table, first / TABLE_PAGE_WORDS)))
		return packed_of_kind(PACKED_NONE);
	found = table_bisect(word, first, count, key);
	entry = word[found % TABLE_PAGE_WORDS];
	if (LIKELY(count && entry <= key)) {
		from = entry >> TABLE_RULE_BITS;
		if (LIKELY(++found - first < count))
			to = word[found % TABLE_PAGE_WORDS] >> TABLE_RULE_BITS;
	} else {
		if (count)
			to = entry >> TABLE_RULE_BITS;
		/* The rule began in an earlier bucket. */
		if (!(word = table_at(table, first - 1, 1)))
			return packed_of_kind(PACKED_NONE);
		entry = *word;
	}
	*extent = (struct rule_extent){ address - offset % TABLE_BUCKET_BYTES + from, to - from };
	word = table_at(table, (entry & TABLE_RULE_MASK) * 2, 2);
	return word ? word[0] | (uint64_t)word[1] << 32 : packed_of_kind(PACKED_NONE);
}
