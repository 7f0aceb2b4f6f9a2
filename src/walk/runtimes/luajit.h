/*
 * LuaJIT 2.1. Each entry from C makes one C frame, in which the interpreter and its
 * traces run any number of Lua calls. The step shows those calls in its place.
 */
#pragma once

#include "walk/runtimes/luajit_port.h"

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "walk/runtimes/luajit_x86_64.h"
#else
#include "walk/runtimes/luajit_arm64.h"
#endif

/* Gives the kind of the span, with its bytes above. */
WALK_FUNCTION int luajit_find_span(struct walk *walk, uint64_t offset)
{
	const struct luajit_layout *layout;
	uint64_t index = 0;

	WALK_REQUIRE(walk);
	layout = LUAJIT(walk);
#pragma GCC unroll 7
	for (uint64_t step = 64; step; step /= 2) {
		uint64_t next = index + step;

		OPAQUE(next);
		if (next < layout->span_count && layout->spans[next % 128].start <= offset)
			index = next;
	}
	OPAQUE(index);
	return layout->spans[index % 128].kind | layout->spans[index % 128].bytes << 8;
}

/* Steps out of a frame that has no Lua calls in it, and only the first `bytes` of `slots`. */
static ALWAYS_INLINE int luajit_step_partial(struct walk *walk, uint64_t bytes, uint64_t slots)
{
	return packed_step(walk, bytes << 32 | (uint64_t)SOURCE_CODE << PACKED_SOURCE_SHIFT |
					 native_without_popped(slots, bytes));
}

/* Leaves the base in hand for the thread's previous C frame. */
WALK_FUNCTION int luajit_hand_on(struct walk *walk)
{
	uint64_t previous;

	WALK_REQUIRE(walk);
	previous = luajit_c_slot(walk, LUAJIT_PREVIOUS_SLOT) & ~UINT64_C(3);
#pragma GCC unroll 3
	for (unsigned i = 0; i < LUAJIT_AWAITED_WORDS; i += 2) {
		if (!LUAJIT_STATE(walk)[i]) {
			LUAJIT_STATE(walk)[i] = previous;
			LUAJIT_STATE(walk)[i + 1] = LUAJIT_WORK(walk)->base;
			break;
		}
	}
	return WALK_GOING;
}

/*
 * Reads the C frame's thread, and puts in hand the base that was left for it, or 0 if its Lua
 * frames are the topmost. False if it is neither.
 */
WALK_FUNCTION int luajit_take_over(struct walk *walk)
{
	struct luajit_work *work;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	work->base = 0;
	if (!LUAJIT_READ(walk, luajit_c_slot(walk, LUAJIT_THREAD_SLOT), thread) ||
	    work->thread.type != LUAJIT_THREAD)
		return false;
#pragma GCC unroll 3
	for (unsigned i = 0; i < LUAJIT_AWAITED_WORDS; i += 2) {
		if (LUAJIT_STATE(walk)[i] == work->c_frame) {
			LUAJIT_STATE(walk)[i] = 0;
			work->base = LUAJIT_STATE(walk)[i + 1];
			return true;
		}
	}
	/* lua_yield() unlinks the C frame, and only then returns through it. */
	if (!work->thread.c_frame)
		return work->thread.status == LUAJIT_SUSPENDED &&
		       !luajit_c_slot(walk, LUAJIT_PREVIOUS_SLOT);
	return (work->thread.c_frame & ~UINT64_C(3)) == work->c_frame;
}

/* Where the Lua frames go on, if the innermost C frame has none. */
static ALWAYS_INLINE uint64_t luajit_base_between(struct walk *walk, int kind)
{
	uint64_t base = LUAJIT_WORK(walk)->thread.base, link;

	if (kind == LUAJIT_RETURNING)
		return luajit_base_returning(walk);
	if (kind != LUAJIT_CALLBACK || luajit_word(walk, base - 32) != LUAJIT_CONTINUES_CALLBACK)
		return 0;
	link = luajit_word(walk, base - 8);
	return link % 8 == LUAJIT_LINK_CONTINUATION ? base - link / 8 * 8 : 0;
}

/* Ends the step for a C frame, whose Lua frames have been pushed if `is_captured`. */
static ALWAYS_INLINE int luajit_finish(struct walk *walk, bool is_captured, bool has_trace)
{
	if (!is_captured)
		WALK_TRY(walk_push_missing(walk, RUNTIME_luajit));
	else if (LUAJIT_WORK(walk)->progress == LUAJIT_FULL)
		return OUTCOME_TOO_DEEP;
	else
		luajit_hand_on(walk);
	return luajit_leave(walk, has_trace);
}

static ALWAYS_INLINE int luajit_step_between(struct walk *walk, int kind)
{
	if (luajit_take_over(walk)) {
		if (!LUAJIT_WORK(walk)->base)
			LUAJIT_WORK(walk)->base = luajit_base_between(walk, kind);
		luajit_hand_on(walk);
	}
	WALK_TRY(walk_push_current(walk));
	return luajit_leave(walk, false);
}

static ALWAYS_INLINE int luajit_step_running(struct walk *walk, int kind)
{
	return luajit_finish(walk,
			     luajit_take_over(walk) &&
				     (walk->at.exact ? luajit_try_interrupted(walk, kind)
						     : luajit_try_waiting(walk, kind)),
			     false);
}

static ALWAYS_INLINE bool luajit_try_on_trace(struct walk *walk, bool has_snapshots)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t base;

	if (work->base)
		return luajit_try(walk, work->base, 0, LUAJIT_ANY);
	base = luajit_global(walk, LUAJIT(walk)->trace_base);
	if (has_snapshots ? luajit_try_snapshot(walk, base) : luajit_try_exiting(walk))
		return true;
	/* As a trace ends or returns, it moves its base from under the snapshot. */
	return luajit_try(walk, base ?: work->thread.base, 0, LUAJIT_ANY);
}

static ALWAYS_INLINE int luajit_give_up(struct walk *walk)
{
	WALK_TRY(walk_push_missing(walk, RUNTIME_luajit));
	return OUTCOME_NO_RULE;
}

static ALWAYS_INLINE int luajit_step_trace(struct walk *walk, bool has_snapshots)
{
	if (luajit_find_c_frame(walk, has_snapshots))
		return luajit_finish(
			walk, luajit_take_over(walk) && luajit_try_on_trace(walk, has_snapshots),
			true);
	return luajit_give_up(walk);
}

WALK_FUNCTION int luajit_step(struct walk *walk, uint64_t rule)
{
	struct luajit_work *work;
	int span, kind;

	WALK_REQUIRE(walk);
	(void)rule;
	work = LUAJIT_WORK(walk);
	walk_settle(walk);
	work->native_pc = frame_address(walk->at.frame);
	work->function_address = work->prototype = work->trace_base = 0;
	work->dispatch = luajit_dispatch(walk);
	span = work->native_pc - LUAJIT(walk)->start < LUAJIT(walk)->size
		       ? luajit_find_span(walk, work->native_pc - LUAJIT(walk)->start)
		       : luajit_span_of_anonymous(walk);
	kind = span & 0xff;
	work->c_frame = luajit_stack_pointer(walk) + (uint8_t)(span >> 8);
	if (kind == LUAJIT_DISPATCHING)
		kind = walk->at.registers[LUAJIT_PC] % 4 == LUAJIT_LINK_C ? LUAJIT_BETWEEN
									  : LUAJIT_RUNNING;
	switch (kind) {
	case LUAJIT_RUNNING:
	case LUAJIT_CALLING:
	case LUAJIT_LINKING:
	case LUAJIT_COPYING:
	case LUAJIT_BASE_SAVED:
	case LUAJIT_ALL_SAVED:
		return luajit_step_running(walk, kind);
	case LUAJIT_BETWEEN:
	case LUAJIT_CALLBACK:
	case LUAJIT_RETURNING:
		return luajit_step_between(walk, kind);
	case LUAJIT_COMPILED:
	case LUAJIT_EXITING:
		return luajit_step_trace(walk, kind == LUAJIT_COMPILED);
	case LUAJIT_LEAF:
		LUAJIT_STATE(walk)[LUAJIT_AWAITED_WORDS] = work->c_frame;
		return luajit_step_partial(walk, (uint8_t)(span >> 8), 0);
	case LUAJIT_EDGE:
		return luajit_step_partial(walk, (uint8_t)(span >> 8), LUAJIT_SAVED_SLOTS);
	case LUAJIT_UNKNOWN:
		return luajit_give_up(walk);
	default:
		return WALK_NATIVE;
	}
}
