/*
 * Code to build twice, as twin a and (with -DTWIN_B) twin b, and run at one address. Where one
 * twin works, the other has decoys with frames of other sizes, and every frame is full of return
 * addresses into a decoy. So the wrong twin's rules, or its names, soon show a decoy.
 * Build with -fno-toplevel-reorder.
 */
#pragma once

#include "case.h"

#define SLOT FRAME __attribute__((aligned(512)))

#define FUNCTION(name, words, body)                         \
	SLOT void name(int rounds)                          \
	{                                                   \
		const char *room[words];                    \
		for (int i = 0; i < (words); i++)           \
			room[i] = (const char *)decoy + 60; \
		HOLD(room);                                 \
		body;                                       \
		HOLD(room);                                 \
	}

__attribute__((visibility("hidden"))) void decoy(int rounds);

#define DECOYS(words)                        \
	FUNCTION(decoy, words, spin(rounds)) \
	FUNCTION(decoy_caller, (words) + 10, decoy(rounds))

#ifdef TWIN_B
DECOYS(21)
FUNCTION(b_inner, 61, spin(rounds))
FUNCTION(b_outer, 41, b_inner(rounds))
#else
FUNCTION(a_inner, 51, spin(rounds))
FUNCTION(a_outer, 71, a_inner(rounds))
DECOYS(25)
#endif
