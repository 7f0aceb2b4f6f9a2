/* What an audit counts, for one file or for many, and what follows from the counts. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Where several cover an address, the first gives its rule. */
enum unwind_source {
	UNWIND_EH_FRAME,
	UNWIND_GO,
	UNWIND_DEBUG_FRAME,
	UNWIND_SFRAME,
	UNWIND_SOURCE_COUNT,
};

/* What a function does to a frame-pointer walk. */
enum frame_use {
	USE_KEEPS_FRAME,
	USE_POINTER_AS_DATA, /* The walk ends, or invents frames, in it and all that it calls. */
	USE_CALLS_WITHOUT_FRAME, /* Its caller is lost, in it and all that it calls. */
	USE_FRAMELESS_LEAF,	 /* Its caller is lost, in it alone. */
	USE_EXEMPT,		 /* Outermost frames, signal trampolines, .init and .fini. */
	USE_UNKNOWN,
	USE_COUNT,
};

static inline bool use_breaks_walk(enum frame_use use)
{
	return use == USE_POINTER_AS_DATA || use == USE_CALLS_WITHOUT_FRAME;
}

struct amount {
	uint64_t functions, bytes;
};

/* In bytes. The sources may overlap. */
struct tally {
	uint64_t code, padding;
	uint64_t covered[UNWIND_SOURCE_COUNT];
	uint64_t left;	  /* Code for which no source has a usable rule, */
	uint64_t derived; /* and the part of it that analysis resolves. */
	struct amount uses[USE_COUNT];
};

void tally_add(struct tally *total, const struct tally *part);

static inline uint64_t tally_unknown(const struct tally *tally)
{
	return tally->left - tally->derived;
}

/* The functions for which use_breaks_walk(). */
struct amount tally_breaking(const struct tally *tally);

/* The answer to "do I need to rebuild this with frame pointers?". */
enum verdict {
	VERDICT_NO,
	VERDICT_MAYBE,
	VERDICT_PARTLY,
	VERDICT_YES,
	VERDICT_COUNT,
};

enum verdict verdict_for_unspool(const struct tally *tally);
/* For any walk by frame pointers, such as perf's. */
enum verdict verdict_for_perf(const struct tally *tally);
const char *verdict_name(enum verdict verdict);

/* As the section is called, without its dot. */
const char *unwind_source_name(enum unwind_source source);
