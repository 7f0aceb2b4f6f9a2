/* Hashes for tables in memory. They are not stable between releases. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t hash_mix(uint64_t state, uint64_t word)
{
	unsigned __int128 product =
		(unsigned __int128)(state ^ word ^ 0x2545f4914f6cdd1dULL) * 0x9e3779b97f4a7c15ULL;

	return (uint64_t)product ^ (uint64_t)(product >> 64);
}

static inline uint64_t hash_seeded(uint64_t seed, const void *data, size_t size)
{
	const unsigned char *bytes = data;
	uint64_t state = seed ^ size, word;

	for (; size >= 8; bytes += 8, size -= 8) {
		memcpy(&word, bytes, 8);
		state = hash_mix(state, word);
	}
	for (word = 0; size; size--)
		word = word << 8 | bytes[size - 1];
	return hash_mix(state, word);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
	return hash_seeded(0, data, size);
}
