/* Describing a frame of HotSpot's, and moving to its caller. Part of hotspot.h. */
#pragma once

#include "walk/runtimes/hotspot_code.h"

enum {
	/* Below an interpreted frame's frame pointer. */
	SENDER_SP_SLOT = 8,
	LAST_SP_SLOT = 16, /* Zero unless the frame is calling a Java method. */
	METHOD_SLOT = 24,

	LARGEST_INTERPRETED_FRAME = 1 << 20,
	LARGEST_STUB_FRAME = 4096,
	MOST_ARGUMENT_BYTES = 1 << 19, /* With locals, which the interpreter adds to them. */
	LONGEST_BYTECODE = 1 << 16,
	LONGEST_ADAPTER = 512,
};

/* Whether a Java frame has been pushed since native code was last seen. */
#define IS_AMONG_JAVA(walk) (WALK_RUNTIME_STATE(walk, RUNTIME_hotspot)[0] == (walk)->at.frame)

static ALWAYS_INLINE bool is_just_above(uint64_t address, uint64_t sp, uint64_t distance)
{
	return address % 8 == 0 && address - sp <= distance;
}

/* 0 if it cannot be read. */
WALK_FUNCTION uint64_t hotspot_stack_word(struct walk *walk, uint64_t address)
{
	WALK_REQUIRE(walk);
	return walk_read(walk, address) == WALK_GOING ? walk->value : 0;
}

static ALWAYS_INLINE uint64_t register_or_zero(struct walk *walk, unsigned number)
{
	walk_settle(walk);
	return walk_register(walk, number) == WALK_GOING ? walk->value : 0;
}

static ALWAYS_INLINE void describe_frame(struct walk *walk, enum hotspot_frame_kind kind,
					 uint64_t address, uint64_t detail)
{
	HOTSPOT_WORK(walk)->words[0] = (uint64_t)kind << HOTSPOT_KIND_SHIFT |
				       (address & ((UINT64_C(1) << HOTSPOT_KIND_SHIFT) - 1));
	HOTSPOT_WORK(walk)->words[1] = detail;
}

static ALWAYS_INLINE void describe_as_edge(struct walk *walk)
{
	describe_frame(walk, HOTSPOT_COMPILED_EDGE, HOTSPOT_WORK(walk)->words[0],
		       HOTSPOT_WORK(walk)->words[1]);
}

/* Pushes the frame that has been described, and moves to the caller that has been found, if any. */
WALK_FUNCTION int hotspot_leave(struct walk *walk, int is_found)
{
	struct hotspot_work *work;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	if (work->words[0] >> HOTSPOT_KIND_SHIFT == HOTSPOT_INTERPRETED)
		WALK_TRY(walk_push_managed(walk, RUNTIME_hotspot, work->words, 3));
	else
		WALK_TRY(walk_push_managed(walk, RUNTIME_hotspot, work->words, 2));
	if (!is_found)
		return OUTCOME_NO_RULE;
	WALK_RUNTIME_STATE(walk, RUNTIME_hotspot)[0] = work->pc - 1;
	return walk_move(walk, work->pc, work->sp, work->fp);
}

/* Takes the caller from a frame that ends at `cfa`. Gives its PC. */
WALK_FUNCTION uint64_t hotspot_take_caller(struct walk *walk, uint64_t cfa, int has_saved_fp)
{
	struct hotspot_work *work;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	work->sp = cfa;
	work->fp =
		has_saved_fp ? hotspot_stack_word(walk, cfa - 16) : walk->at.registers[NATIVE_FP];
	return work->pc = plain_address(hotspot_stack_word(walk, cfa - 8));
}

static ALWAYS_INLINE bool try_frame(struct walk *walk, uint64_t cfa, bool has_saved_fp)
{
	return hotspot_is_return_address(walk, hotspot_take_caller(walk, cfa, has_saved_fp));
}

static ALWAYS_INLINE uint64_t metadata_word(struct walk *walk, uint64_t address)
{
	return env_read_metadata(walk, address, &walk->code, 8) ? walk->code : 0;
}
