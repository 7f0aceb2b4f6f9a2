/* Finds the name that a misspelt one was meant to be. */
#pragma once

#include <stddef.h>

enum {
	LONGEST_SPELLING = 128
};

/* Set `wanted`, and zero the rest. */
struct spelling {
	const char *wanted;
	char nearest[LONGEST_SPELLING]; /* Empty until a name comes close enough. */
	size_t distance;
};

/*
 * Insertions, deletions, changes and swaps of neighbours. Case is free. `other` must be shorter
 * than LONGEST_SPELLING.
 */
size_t spelling_distance(const char *one, const char *other);

void spelling_consider(struct spelling *spelling, const char *name);
