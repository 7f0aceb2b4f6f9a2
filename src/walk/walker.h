/* The walker: one source for BPF and the host. See walk/environment.h for what comes first. */
#pragma once

#include "table/search.h"
#include "walk/frame_pointer.h"
#include "walk/general.h"
#include "walk/managed.h"

enum {
	WALK_RUN = 40, /* Frames in one call of walk_advance(). A call costs more than a frame. */
	WALK_DIRECT_RUNS = 10, /* Calls that are spared the cost of a loop's callback. */
};

#define RULE_NOT_SOUGHT UINT64_MAX

static ALWAYS_INLINE struct cached_rule *cache_entry(struct walk *walk, uint64_t frame)
{
	return &walk->cache[(frame >> 1 ^ frame >> 12) & (WALK_CACHE_SIZE - 2)];
}

/*
 * The next walk is likely to share frames with the last. Each rule that it needs is a cache miss
 * that waits for the one before; these loads take them all at once.
 */
static ALWAYS_INLINE void walk_prefetch(struct walk *walk)
{
	for (uint64_t i = 1; i < WALK_RUN && i < walk->count; i++)
		PREFETCH(cache_entry(walk, walk->frames[i])->tag);
}

/* Searches the tables. For a general rule, also fills `walk->general`. */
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
	rule = table_search(table, &walk->region, address);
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
	if (pair[1].tag != (frame ^ walk->salt)) {
		rule = walk_search(walk, frame_address(frame));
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

static ALWAYS_INLINE uint64_t simple_cfa(const struct walk *walk, uint64_t rule, uint64_t sp)
{
	return (UNLIKELY(rule & PACKED_FROM_FP) ? walk->at.registers[NATIVE_FP] : sp) +
	       (rule >> 32);
}

/*
 * Takes frames for as long as the rule is cached and simple, and its words are in the window. Gives
 * the last rule that it found.
 */
static ALWAYS_INLINE uint64_t take_simple_frames(struct walk *walk)
{
	uint64_t frame = walk->at.frame, sp = walk->at.registers[NATIVE_SP], count = walk->count;
	uint64_t rule = 0;

#pragma GCC unroll 1
	for (int taken = 0; taken < WALK_RUN; taken++) {
		const struct cached_rule *cached = cache_entry(walk, frame);
		uint64_t cfa, lowest;

		if (LIKELY(cached->tag == (frame ^ walk->salt)))
			rule = cached->rule;
		else if (cached[1].tag == (frame ^ walk->salt))
			rule = cached[1].rule;
		else
			break;
		if (UNLIKELY(!is_simple(rule)))
			break;
		cfa = simple_cfa(walk, rule, sp);
		lowest = cfa - native_lowest_depth(rule);
		if (UNLIKELY(cfa <= sp || cfa > walk->window_end || lowest < walk->window_start))
			break;
		if (native_saves_fp(rule))
			walk->at.registers[NATIVE_FP] = window_word(walk, lowest);
		walk->frames[count % WALK_MAX_FRAMES] = frame;
		walk->trail[count++ % WALK_MAX_FRAMES] = cfa << 24 | (rule & PACKED_SLOTS_MASK);
		walk->sources += UINT64_C(1) << 16 * packed_source(rule);
		frame = plain_address(window_word(walk, cfa - native_return_depth(rule))) - 1;
		sp = cfa;
	}
	walk->at.frame = frame;
	walk->at.registers[NATIVE_SP] = sp;
	walk->count = count;
	return rule;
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

/*
 * The fast path: fetches the rule and the words that the current frame needs, and takes all the
 * simple frames that follow. A sample finds this code out of the CPU's caches, so it is kept short
 * and straight, and whatever is unusual is left to walk_step().
 */
WALK_FUNCTION int walk_advance(struct walk *walk)
{
	const struct cached_rule *cached;
	uint64_t rule, cfa, lowest, count;

	WALK_REQUIRE(walk);
	if (UNLIKELY(needs_care(walk)))
		return leave_to_step(walk, RULE_NOT_SOUGHT);
	cached = cache_entry(walk, walk->at.frame);
	rule = cached->rule;
	if (cached->tag != (walk->at.frame ^ walk->salt)) {
		rule = walk_learn_rule(walk);
		if (UNLIKELY(packed_source(rule) == SOURCE_FRAME_POINTER))
			return leave_to_step(walk, rule);
	}
	if (UNLIKELY(!is_simple(rule)))
		return leave_to_step(walk, rule);
	cfa = simple_cfa(walk, rule, walk->at.registers[NATIVE_SP]);
	lowest = cfa - native_lowest_depth(rule);
	if (cfa > walk->window_end || lowest < walk->window_start) {
		/* Only packed_step() checks a guess, and settles before a switch of stacks. */
		if (UNLIKELY(packed_source(rule) == SOURCE_FRAME_POINTER ||
			     cfa - walk->at.registers[NATIVE_SP] > INT32_MAX))
			return leave_to_step(walk, rule);
		window_move_to(walk, lowest);
	}
	count = walk->count;
	rule = take_simple_frames(walk);
	if (UNLIKELY(walk->count == count))
		return leave_to_step(walk, cached->rule);
	if (rule & PACKED_RUNTIME_MASK || packed_kind(rule) != PACKED_OUTERMOST)
		return WALK_GOING;
	walk->frames[walk->count++ % WALK_MAX_FRAMES] = walk->at.frame;
	walk->sources += UINT64_C(1) << 16 * packed_source(rule);
	walk->likely_top = walk->at.registers[NATIVE_SP];
	return OUTCOME_WHOLE;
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
