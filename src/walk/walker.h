/* The walker: one source for BPF and the host. See walk/environment.h for what comes first. */
#pragma once

#include "table/search.h"
#include "walk/frame_pointer.h"
#include "walk/general.h"
#include "walk/managed.h"

/* Frames that one call of walk_cached() can take. A call costs more than a frame does. */
enum {
	WALK_RUN = 24
};

static ALWAYS_INLINE struct cached_rule *cache_entry(struct walk *walk, uint64_t frame)
{
	return &walk->cache[(frame >> 2 ^ frame >> 13) % WALK_CACHE_SIZE];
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

static ALWAYS_INLINE uint64_t walk_find_rule(struct walk *walk)
{
	uint64_t frame = walk->at.frame, rule;
	struct cached_rule *cached = cache_entry(walk, frame);

	if (cached->tag == (frame ^ walk->salt))
		return cached->rule;
	rule = walk_search(walk, frame_address(frame));
	/* A frame that is waiting for a call has been set up, so the fast path can take it. */
	if (rule == packed_of_kind(PACKED_ANONYMOUS) && !walk_is_exact(walk))
		rule = walk_follows_call(walk, frame + 1) > 0 ? RULE_WITH_FRAME
							      : packed_of_kind(PACKED_NO_CALL);
	if (packed_kind(rule) < PACKED_GENERAL)
		*cached = (struct cached_rule){ frame ^ walk->salt, rule };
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
WALK_FUNCTION int walk_step(struct walk *walk)
{
	uint64_t rule;
	int status;

	WALK_REQUIRE(walk);
	if (walk->count >= WALK_MAX_FRAMES)
		return OUTCOME_TOO_DEEP;
	if (walk->at.frame >= FRAME_EXACT && !walk_is_exact(walk))
		return OUTCOME_BAD_FRAME;
	walk_pass_trampoline(walk);
	rule = walk_find_rule(walk);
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

/*
 * The fast path: takes frames for as long as the rule is cached and simple, and the words that it
 * needs are in the window. Gives whether it took all WALK_RUN.
 */
WALK_FUNCTION int walk_cached(struct walk *walk)
{
	uint64_t frame, sp, count;
	int taken = 0;

	WALK_REQUIRE(walk);
	frame = walk->at.frame;
	sp = walk->at.registers[NATIVE_SP];
	count = walk->count;
	if (count > WALK_MAX_FRAMES - WALK_RUN || walk_lacks_sp(walk))
		return false;
#pragma GCC unroll 1
	for (; taken < WALK_RUN; taken++) {
		const struct cached_rule *cached = cache_entry(walk, frame);
		uint64_t rule = cached->rule, cfa = sp, lowest;

		if (cached->tag != (frame ^ walk->salt) ||
		    rule & (PACKED_RUNTIME_MASK | UINT64_C(15) << PACKED_KIND_SHIFT))
			break;
		if (rule & PACKED_FROM_FP)
			cfa = walk->at.registers[NATIVE_FP];
		cfa += rule >> 32;
		lowest = cfa - native_lowest_depth(rule);
		if (cfa <= sp || cfa > walk->window_end || lowest < walk->window_start)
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
	return taken == WALK_RUN;
}

static long walk_some(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;

	if (index && walk_cached(walk))
		return 0;
	walk->status = (uint32_t)walk_step(walk);
	return walk->status != WALK_GOING;
}

/* Walks from walk_begin() to an outcome, or to WALK_DEFERRED. */
static ALWAYS_INLINE uint32_t walk_run(struct walk *walk)
{
	/* A runtime can take rounds in which it pushes nothing. */
	env_loop(walk, 2 * WALK_MAX_FRAMES, walk_some);
	return walk->status == WALK_GOING ? OUTCOME_TOO_DEEP : walk->status;
}
