/* What LuaJIT's step needs from each architecture, and what that is built from. */
#pragma once

#include "walk/packed.h"
#include "walk/runtimes/luajit_traces.h"

enum {
	LUAJIT_THREAD_SLOT = 16, /* In a C frame. */
	LUAJIT_LARGEST_TRACE_FRAME = 2048,
	LUAJIT_SUSPENDED = 1,
};

/*
 * The state is pairs of a C frame that is yet to come and the base at which its Lua frames go on,
 * or 0 if they are still its thread's topmost. Then comes the stack pointer after a subroutine.
 */
enum {
	LUAJIT_AWAITED_WORDS = 6
};

#define LUAJIT_STATE(walk) WALK_RUNTIME_STATE(walk, RUNTIME_luajit)

WALK_FUNCTION uint64_t luajit_register(struct walk *walk, uint64_t number)
{
	WALK_REQUIRE(walk);
	return walk_register(walk, number) == WALK_GOING ? walk->value : 0;
}

WALK_FUNCTION uint64_t luajit_c_slot(struct walk *walk, uint64_t offset)
{
	WALK_REQUIRE(walk);
	return walk_read(walk, LUAJIT_WORK(walk)->c_frame + offset) == WALK_GOING ? walk->value : 0;
}

/* With no trace running, there is no need to search. A deferred walk cannot tell. */
static ALWAYS_INLINE bool luajit_may_run_trace(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);

	return !LUAJIT_READ(walk, work->dispatch + (uint64_t)(int64_t)LUAJIT(walk)->trace_base,
			    word) ||
	       work->word;
}

/* What the layout's offsets count from, if the frame is a trace's. */
static ALWAYS_INLINE uint64_t luajit_dispatch(struct walk *walk);

/* That of a frame in the interpreter. */
static ALWAYS_INLINE uint64_t luajit_stack_pointer(struct walk *walk);

/* Gives the kind of span that anonymous code is like, with its bytes above. */
static ALWAYS_INLINE int luajit_span_of_anonymous(struct walk *walk);

/* Puts in hand the C frame above a trace's stack: the one just read, or one that is exiting. */
static ALWAYS_INLINE bool luajit_find_c_frame(struct walk *walk, bool is_in_trace);

/* Each is luajit_try(), with the base and PC from wherever they are in such a span. */
static ALWAYS_INLINE bool luajit_try_interrupted(struct walk *walk, int kind);
static ALWAYS_INLINE bool luajit_try_waiting(struct walk *walk, int kind);
static ALWAYS_INLINE bool luajit_try_exiting(struct walk *walk);

/* In LUAJIT_RETURNING, the base of the C function. */
static ALWAYS_INLINE uint64_t luajit_base_returning(struct walk *walk);

/* Moves to the C frame's caller. */
WALK_FUNCTION int luajit_leave(struct walk *walk, int has_trace);
