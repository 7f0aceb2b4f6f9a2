/* The walker: one source for BPF and the host. See walk/environment.h for what comes first. */
#pragma once

#include "table/search.h"
#include "walk/cache.h"
#include "walk/frame_pointer.h"
#include "walk/general.h"
#include "walk/managed.h"

enum {
	WALK_DIRECT_RUNS = 4, /* Calls that are spared the cost of a loop's callback. */
};

#define RULE_NOT_SOUGHT UINT64_MAX

/* Loads the lines that every walk touches, all at once. */
static ALWAYS_INLINE void walk_warm(struct walk *walk)
{
	PREFETCH(walk->count);
	PREFETCH(walk->at.registers[NATIVE_SP]);
	PREFETCH(walk->settled);
	PREFETCH(walk->reaches[WALK_REACHES - 1]);
	PREFETCH(walk->region_salt);
	PREFETCH(walk->hijacked.count);
	PREFETCH(walk->frames[0]);
	PREFETCH(walk->frames[8]);
	PREFETCH(walk->frames[16]);
	PREFETCH(walk->trail[0]);
}

/* Searches the tables. A rule from one sets `walk->extent`, and a general one `walk->general`. */
WALK_FUNCTION uint64_t walk_search(struct walk *walk, uint64_t address)
{
	const struct general_rule *general;
	const void *table;
	uint64_t rule, claim;

	WALK_REQUIRE(walk);
	if (walk->region_salt != walk->salt || address - walk->region.start >= walk->region.size) {
		if (!env_find_region(walk, address))
			return packed_of_kind(PACKED_NO_MAPPING);
		walk->region_salt = walk->salt;
	}
	claim = (uint64_t)walk->region.runtime << PACKED_RUNTIME_SHIFT;
	if (walk->region.table == REGION_ANONYMOUS)
		return claim | packed_of_kind(PACKED_ANONYMOUS);
	if (walk->region.table == REGION_NO_FILE)
		return packed_of_kind(PACKED_NO_FILE);
	table = env_table(walk);
	if (!table)
		return packed_of_kind(PACKED_NO_MAPPING);
	rule = table_search(table, &walk->region, address, &walk->extent);
	/* The next region may be another file's, or be claimed by a runtime. */
	if (UNLIKELY(walk->extent.start < walk->region.start ||
		     walk->extent.start + walk->extent.size >
			     walk->region.start + walk->region.size))
		walk->extent = (struct rule_extent){ address, 1 };
	if (packed_kind(rule) != PACKED_GENERAL)
		return claim | rule;
	general = (const void *)table_at(table, (uint32_t)(rule >> 32), TABLE_GENERAL_WORDS);
	if (!general)
		return packed_of_kind(PACKED_UNKNOWN);
	walk->general = *general;
	return claim | rule;
}

/* The current frame's rule, which is not the first of its pair in the cache. */
WALK_FUNCTION uint64_t walk_learn_rule(struct walk *walk)
{
	struct cached_rule *pair;
	uint64_t frame, rule;

	WALK_REQUIRE(walk);
	frame = walk->at.frame;
	pair = cache_entry(walk, frame);
	rule = pair[1].rule;
	if (pair[1].tag != (frame ^ walk->salt) &&
	    !cache_find_row(walk, frame_address(frame), &rule)) {
		rule = walk_search(walk, frame_address(frame));
		if (LIKELY(packed_kind(rule) < PACKED_GENERAL))
			cache_add_row(walk, frame_address(frame), rule);
		/* A frame that waits for a call has been set up, so the fast path can take it. */
		if (UNLIKELY(rule == packed_of_kind(PACKED_ANONYMOUS)) && !walk_is_exact(walk))
			rule = walk_follows_call(walk, frame + 1) > 0
				       ? RULE_WITH_FRAME
				       : packed_of_kind(PACKED_NO_CALL);
	}
	if (packed_kind(rule) < PACKED_GENERAL) {
		pair[1] = pair[0];
		pair[0] = (struct cached_rule){ frame ^ walk->salt, rule };
	}
	return rule;
}

static ALWAYS_INLINE int step_by(struct walk *walk, uint64_t rule)
{
	switch (packed_kind(rule)) {
	case PACKED_SIMPLE:
	case PACKED_SLOW:
		return packed_step(walk, rule);
	case PACKED_PLT:
		if ((walk->at.frame & 15) >= (rule & 15))
			rule += UINT64_C(8) << 32;
		return packed_step(walk, rule & ~(uint64_t)PACKED_SLOTS_MASK);
	case PACKED_GENERAL:
		return general_step(walk, packed_source(rule));
	case PACKED_OUTERMOST:
		return OUTCOME_WHOLE;
	case PACKED_NO_FILE:
		return OUTCOME_NO_FILE;
	default:
		return frame_pointer_step(walk, packed_kind(rule) != PACKED_ANONYMOUS);
	}
}

/* Gives the frame to the runtime that has claimed it, unless that has had its turn. */
static ALWAYS_INLINE int offer_to_runtime(struct walk *walk, uint64_t rule)
{
	struct managed_position *managed = &walk->managed;
	int status;

	if (!walk->has_managed) {
		__builtin_memset(managed, 0, sizeof *managed);
		walk->has_managed = true;
	}
	if (managed->done_frame == walk->at.frame &&
	    managed->done_sp == walk->at.registers[NATIVE_SP])
		return WALK_NATIVE;
	walk->runtime = (uint32_t)(rule >> PACKED_RUNTIME_SHIFT) - 1;
	status = env_step_runtime(walk, rule & ~PACKED_RUNTIME_MASK);
	if (status != WALK_NATIVE)
		return status;
	managed->done_frame = walk->at.frame;
	managed->done_sp = walk->at.registers[NATIVE_SP];
	return walk->count < WALK_MAX_FRAMES ? WALK_NATIVE : OUTCOME_TOO_DEEP;
}

/* Takes one step of any kind. A frame is recorded only if it lies in known code. */
WALK_FUNCTION int walk_step(struct walk *walk, uint64_t rule)
{
	int status;

	WALK_REQUIRE(walk);
	if (walk->count >= WALK_MAX_FRAMES)
		return OUTCOME_TOO_DEEP;
	if (walk->at.frame >= FRAME_EXACT && !walk_is_exact(walk))
		return OUTCOME_BAD_FRAME;
	if (rule == RULE_NOT_SOUGHT) {
		const struct cached_rule *cached;

		walk_pass_trampoline(walk);
		cached = cache_entry(walk, walk->at.frame);
		rule = cached->tag == (walk->at.frame ^ walk->salt) ? cached->rule
								    : walk_learn_rule(walk);
	}
	if (packed_kind(rule) == PACKED_NO_MAPPING)
		return WALK_DEFERRED;
	if (packed_kind(rule) == PACKED_NO_CALL)
		return OUTCOME_BAD_FRAME;
	if (rule & PACKED_RUNTIME_MASK && (status = offer_to_runtime(walk, rule)) != WALK_NATIVE)
		return status;
	status = step_by(walk, rule & ~PACKED_RUNTIME_MASK);
	if (status != WALK_GOING && status != WALK_DEFERRED)
		walk->frames[walk->count++ % WALK_MAX_FRAMES] = walk->at.frame;
	if (status == OUTCOME_WHOLE)
		walk->sources += UINT64_C(1) << 16 * packed_source(rule);
	return status;
}

static ALWAYS_INLINE bool is_simple(uint64_t rule)
{
	return !(rule & (PACKED_RUNTIME_MASK | UINT64_C(15) << PACKED_KIND_SHIFT));
}

static ALWAYS_INLINE uint64_t simple_cfa(const struct walk *walk, uint64_t rule)
{
	uint64_t sp = walk->at.registers[NATIVE_SP];
	uint64_t from_fp = mask_if_negative(-(rule & PACKED_FROM_FP));

	return (sp ^ ((sp ^ walk->at.registers[NATIVE_FP]) & from_fp)) + (rule >> 32);
}

static ALWAYS_INLINE bool window_serves(const struct walk *walk, uint64_t rule, uint64_t cfa)
{
	return cfa <= walk->window_end && cfa - native_lowest_depth(rule) >= walk->window_start;
}

static ALWAYS_INLINE bool needs_care(const struct walk *walk)
{
#ifndef __bpf__
	if (walk->lacks_red_zone && walk_is_exact(walk))
		return true;
#endif
	return walk->count > WALK_MAX_FRAMES - WALK_RUN || walk_lacks_sp(walk) ||
	       is_trampoline(walk, walk->at.frame + 1) ||
	       (walk->at.frame >= FRAME_EXACT && !walk_is_exact(walk));
}

/* It is not called from here, since Linux 6.1 lets calls nest only eight deep. */
static ALWAYS_INLINE int leave_to_step(struct walk *walk, uint64_t rule)
{
	walk->value = rule;
	return WALK_UNDECIDED;
}

/* Notes how far the window was of use, or would have been. */
static ALWAYS_INLINE void leave_window(struct walk *walk, uint64_t reach)
{
	if (walk->window_end)
		*window_reach(walk) = (uint32_t)reach;
}

/* Steps by a simple rule whose words are in the window. */
static ALWAYS_INLINE void take_simple_frame(struct walk *walk, uint64_t rule, uint64_t cfa)
{
	uint64_t *fp = &walk->at.registers[NATIVE_FP];
	uint64_t saves_fp = mask_if_negative(native_return_depth(rule) - native_lowest_depth(rule));

	walk_push(walk, cfa << 24 | (rule & PACKED_SLOTS_MASK), packed_source(rule));
	walk->at.registers[NATIVE_SP] = cfa;
	walk->at.frame = plain_address(window_word(walk, cfa - native_return_depth(rule))) - 1;
	*fp ^= (*fp ^ window_word(walk, cfa - native_lowest_depth(rule))) & saves_fp;
}

/* For a frame that is large, or is not in the window. False if it is not for the fast path. */
static ALWAYS_INLINE bool reach_frame(struct walk *walk, uint64_t rule, uint64_t cfa)
{
	uint64_t sp = walk->at.registers[NATIVE_SP];

	/* Only packed_step() checks a guess, and settles before a switch of stacks. */
	if (UNLIKELY(cfa <= sp || cfa - sp > INT32_MAX ||
		     packed_source(rule) == SOURCE_FRAME_POINTER))
		return false;
	leave_window(walk, cfa - sp > WALK_GAP ? sp : end_of_page(cfa));
	window_move_to(walk, cfa - native_lowest_depth(rule), cfa);
	if (LIKELY(window_serves(walk, rule, cfa)))
		return true;
	/* It may have been too much to read, so the next walk takes only the page. */
	*window_reach(walk) = (uint32_t)end_of_page(cfa);
	return false;
}

static ALWAYS_INLINE int end_run(struct walk *walk, uint64_t rule)
{
	if (UNLIKELY(rule & PACKED_RUNTIME_MASK || packed_kind(rule) != PACKED_OUTERMOST))
		return leave_to_step(walk, needs_care(walk) ? RULE_NOT_SOUGHT : rule);
	walk_push(walk, 0, packed_source(rule));
	leave_window(walk, walk->at.registers[NATIVE_SP]);
	return OUTCOME_WHOLE;
}

/*
 * The fast path: takes frames for as long as their rules are simple. A sample finds this code out
 * of the CPU's caches, so it is kept short and straight, and whatever is unusual is left to
 * walk_step().
 */
WALK_FUNCTION int walk_advance(struct walk *walk)
{
	WALK_REQUIRE(walk);
	if (UNLIKELY(needs_care(walk)))
		return leave_to_step(walk, RULE_NOT_SOUGHT);
#pragma GCC unroll 1
	for (int taken = 0; taken < WALK_RUN; taken++) {
		const struct cached_rule *cached = cache_entry(walk, walk->at.frame);
		uint64_t rule = cached->rule, sp, cfa;

		if (UNLIKELY(cached->tag != (walk->at.frame ^ walk->salt))) {
			if (UNLIKELY(needs_care(walk)))
				return leave_to_step(walk, RULE_NOT_SOUGHT);
			rule = walk_learn_rule(walk);
			if (UNLIKELY(packed_source(rule) == SOURCE_FRAME_POINTER))
				return leave_to_step(walk, rule);
		}
		if (UNLIKELY(!is_simple(rule)))
			return end_run(walk, rule);
		sp = walk->at.registers[NATIVE_SP];
		cfa = simple_cfa(walk, rule);
		if (UNLIKELY(cfa - sp - 1 >= WALK_GAP || !window_serves(walk, rule, cfa)) &&
		    !reach_frame(walk, rule, cfa))
			return leave_to_step(walk, rule);
		OPAQUE(rule); /* Or clang keeps its parts across the read, and spills them. */
		take_simple_frame(walk, rule, cfa);
	}
	return WALK_GOING;
}

static long walk_some(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;

	(void)index;
	if (walk->status != WALK_UNDECIDED)
		walk->status = (uint32_t)walk_advance(walk);
	if (walk->status == WALK_UNDECIDED)
		walk->status = (uint32_t)walk_step(walk, walk->value);
	return walk->status != WALK_GOING;
}

/* Walks from walk_begin() to an outcome, or to WALK_DEFERRED. */
static ALWAYS_INLINE uint32_t walk_run(struct walk *walk)
{
#pragma GCC unroll 1
	for (int round = 0; round < WALK_DIRECT_RUNS; round++) {
		walk->status = (uint32_t)walk_advance(walk);
		if (walk->status != WALK_GOING)
			break;
	}
	if (LIKELY(walk->status == OUTCOME_WHOLE))
		return OUTCOME_WHOLE;
	/* A runtime can take rounds in which it pushes nothing. */
	env_loop(walk, 2 * WALK_MAX_FRAMES, walk_some);
	return walk->status == WALK_GOING ? OUTCOME_TOO_DEEP : walk->status;
}
