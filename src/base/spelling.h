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

void spelling_consider(struct spelling *spelling, const char *name);
