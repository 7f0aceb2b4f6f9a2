/*
 * LuaJIT 2.1 on x86-64. Each entry from C makes one C frame, in which the interpreter and its
 * traces run any number of Lua calls. The step shows those calls in its place.
 */
#pragma once

#include "walk/packed.h"
#include "walk/runtimes/luajit_traces.h"

/* The interpreter's registers. */
enum {
	LUAJIT_BASE = 1, /* rdx */
	LUAJIT_PC = 3,	 /* rbx */
	LUAJIT_R12 = 12,
	LUAJIT_R13 = 13,
	LUAJIT_DISPATCH = 14,
	LUAJIT_CONSTANTS = 15,
};

enum {
	/* In a C frame. */
	LUAJIT_RESULTS_SLOT = 8,
	LUAJIT_THREAD_SLOT = 16,
	LUAJIT_PREVIOUS_SLOT = 32,
	LUAJIT_SAVED_SLOTS = 0x340021, /* As in a packed rule. */

	/* Under it. */
	LUAJIT_TRACE_FIXED_BYTES = 16,
	LUAJIT_EXIT_STATE_BYTES = 256,
	LUAJIT_LARGEST_TRACE_FRAME = 2048,

	LUAJIT_SUSPENDED = 1,
	LUAJIT_STORE_LINK = 0x5a8948, /* mov %rbx, -8(%rdx), less its last byte. */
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

static ALWAYS_INLINE void luajit_saved_at(struct walk *walk, unsigned number, uint64_t address)
{
	walk->at.registers[number] = address;
	walk->at.known |= 1U << number;
	walk->in_memory |= 1U << number;
}

/* Moves to the C frame's caller. Only traces use r12 and r13. */
WALK_FUNCTION int luajit_leave(struct walk *walk, int has_trace)
{
	const uint32_t untouched = 1U << LUAJIT_R12 | 1U << LUAJIT_R13;
	uint64_t cfa, fp;
	uint32_t known, in_memory;

	WALK_REQUIRE(walk);
	cfa = LUAJIT_WORK(walk)->c_frame + LUAJIT_C_FRAME_BYTES;
	known = walk->at.known & untouched;
	in_memory = walk->in_memory & untouched;
	WALK_TRY(walk_read(walk, cfa - 16));
	fp = walk->value;
	WALK_TRY(walk_read(walk, cfa - 8));
	WALK_TRY(walk_move(walk, walk->value, cfa, fp));
	walk->at.known |= known;
	walk->in_memory |= in_memory;
	luajit_saved_at(walk, LUAJIT_PC, cfa - 24);
	luajit_saved_at(walk, LUAJIT_CONSTANTS, cfa - 32);
	luajit_saved_at(walk, LUAJIT_DISPATCH, cfa - 40);
	if (has_trace) {
		luajit_saved_at(walk, LUAJIT_R12, cfa - LUAJIT_C_FRAME_BYTES);
		luajit_saved_at(walk, LUAJIT_R13, cfa - LUAJIT_C_FRAME_BYTES - 8);
	}
	return WALK_GOING;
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

/* Around a call to C, the interpreter keeps its base in L->base or else in rbp. */
static ALWAYS_INLINE bool luajit_try_saved_base(struct walk *walk, uint64_t pc)
{
	return luajit_try(walk, walk->at.registers[NATIVE_FP], pc, LUAJIT_FITTING) ||
	       luajit_try(walk, LUAJIT_WORK(walk)->thread.base, pc, LUAJIT_FITTING);
}

static ALWAYS_INLINE bool luajit_try_waiting(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t pc = luajit_register(walk, LUAJIT_PC);

	if (work->base)
		return luajit_try(walk, work->base, pc, LUAJIT_ANY);
	/* Its own subroutines leave the base in its register. */
	if (LUAJIT_STATE(walk)[LUAJIT_AWAITED_WORDS] == work->c_frame &&
	    luajit_try(walk, luajit_register(walk, LUAJIT_BASE), pc, LUAJIT_FITTING))
		return true;
	return luajit_try_saved_base(walk, pc) ||
	       (!luajit_is_on_stack(work, walk->at.registers[NATIVE_FP]) &&
		luajit_try(walk, work->thread.base, pc, LUAJIT_ANY));
}

static ALWAYS_INLINE bool luajit_try_interrupted(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t base = walk->at.registers[LUAJIT_BASE], pc = walk->at.registers[LUAJIT_PC];

	/* A call moves the base one instruction before it stores the link. */
	if (env_read_code(walk, work->native_pc, &work->code[0], 4) &&
	    work->code[0] == (LUAJIT_STORE_LINK | 0xf8U << 24))
		return luajit_try(walk, base, pc, LUAJIT_LINK_ONLY);
	if (luajit_try(walk, base, pc, LUAJIT_FITTING))
		return true;
	/* A return has its link in the PC, while results overwrite the frame. */
	if (luajit_is_on_stack(work, base) && (luajit_word(walk, base - 8) ^ pc) < 8 &&
	    luajit_try(walk, base, work->word, LUAJIT_LINK_ONLY))
		return true;
	if ((pc % 4 == LUAJIT_LINK_LUA && luajit_try(walk, base, pc, LUAJIT_LINK_ONLY)) ||
	    luajit_try_saved_base(walk, pc))
		return true;
	/* At the end of an FFI callback, whose frame has these values, the base is its caller's. */
	if (luajit_c_slot(walk, LUAJIT_RESULTS_SLOT) == UINT64_MAX << 32)
		return false;
	/* pcall, metamethods and resume put the PC to other uses, and the last moves the base. */
	return luajit_try(walk, base, 0, LUAJIT_ANY) ||
	       ((!luajit_is_on_stack(work, base) || base == work->thread.base + 8) &&
		luajit_try(walk, work->thread.base, 0, LUAJIT_NOT_LUA));
}

/* Where the Lua frames go on, if the innermost C frame has none. */
static ALWAYS_INLINE uint64_t luajit_base_between(struct walk *walk, int kind)
{
	uint64_t pc = walk->at.registers[LUAJIT_PC], base = LUAJIT_WORK(walk)->thread.base, link;

	/* The PC turns from the link into that base. */
	if (kind == LUAJIT_RETURNING && (int64_t)pc < 0)
		return -pc;
	if (kind == LUAJIT_RETURNING)
		return pc >= LUAJIT_WORK(walk)->thread.stack
			       ? pc
			       : walk->at.registers[LUAJIT_BASE] - pc / 8 * 8;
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

static ALWAYS_INLINE int luajit_step_running(struct walk *walk)
{
	return luajit_finish(
		walk,
		luajit_take_over(walk) &&
			(walk->at.exact ? luajit_try_interrupted(walk) : luajit_try_waiting(walk)),
		false);
}

/* Whether the C frame in hand, in a stack that was captured, is one of this VM's. */
WALK_FUNCTION int luajit_is_c_frame(struct walk *walk)
{
	struct luajit_work *work;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	return walk_peek(walk, work->c_frame + LUAJIT_THREAD_SLOT) == WALK_GOING &&
	       env_read_metadata(walk, walk->value, &work->thread, sizeof work->thread) &&
	       work->thread.type == LUAJIT_THREAD &&
	       work->thread.globals == work->dispatch + (uint64_t)(int64_t)LUAJIT(walk)->globals &&
	       walk_peek(walk, work->c_frame + LUAJIT_C_FRAME_BYTES - 8) == WALK_GOING &&
	       walk_follows_call(walk, walk->value) > 0;
}

/*
 * Finds the C frame above a trace's stack, which is probably `bytes` long. The thread says where it
 * is, but a deferred walk comes too late to ask.
 */
static ALWAYS_INLINE bool luajit_find_c_frame(struct walk *walk, uint64_t bytes)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t sp = walk->at.registers[NATIVE_SP];

	if (LUAJIT_READ(walk, luajit_global(walk, LUAJIT(walk)->current_thread), thread)) {
		work->c_frame = work->thread.c_frame & ~UINT64_C(3);
		return work->c_frame - sp <= LUAJIT_LARGEST_TRACE_FRAME;
	}
#ifndef __bpf__
	work->c_frame = sp + bytes + LUAJIT_TRACE_FIXED_BYTES;
	if (luajit_is_c_frame(walk))
		return true;
	/* The stack pointer is on the move only in the innermost frame. */
	work->c_frame = walk->at.exact ? (sp + LUAJIT_TRACE_FIXED_BYTES) / 16 * 16 : work->c_frame;
	for (; work->c_frame - sp <= LUAJIT_LARGEST_TRACE_FRAME; work->c_frame += 16)
		if (luajit_is_c_frame(walk))
			return true;
#endif
	(void)bytes;
	return false;
}

static ALWAYS_INLINE bool luajit_try_on_trace(struct walk *walk, bool has_snapshots)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t base;

	if (work->base)
		return luajit_try(walk, work->base, 0, LUAJIT_ANY);
	base = luajit_global(walk, LUAJIT(walk)->trace_base);
	if (has_snapshots
		    ? luajit_try_snapshot(walk, base)
		    : walk->at.exact && luajit_try(walk, walk->at.registers[LUAJIT_BASE],
						   walk->at.registers[LUAJIT_PC], LUAJIT_FITTING))
		return true;
	/* As a trace ends or returns, it moves its base from under the snapshot. */
	return luajit_try(walk, base ?: work->thread.base, 0, LUAJIT_ANY);
}

static ALWAYS_INLINE int luajit_step_trace(struct walk *walk, uint64_t bytes, bool has_snapshots)
{
	if (luajit_find_c_frame(walk, bytes))
		return luajit_finish(
			walk, luajit_take_over(walk) && luajit_try_on_trace(walk, has_snapshots),
			true);
	WALK_TRY(walk_push_missing(walk, RUNTIME_luajit));
	return OUTCOME_NO_RULE;
}

/* The size of the frame in the page of stubs by which C enters FFI callbacks, or 0 elsewhere. */
WALK_FUNCTION int luajit_callback_frame(struct walk *walk)
{
	uint64_t pc, first;

	WALK_REQUIRE(walk);
	pc = LUAJIT_WORK(walk)->native_pc;
	if (!walk->at.exact || !LUAJIT(walk)->callback ||
	    !env_read_code(walk, pc - pc % WALK_WINDOW, &walk->code, 8) ||
	    walk->code != LUAJIT(walk)->callback || !env_read_code(walk, pc, &walk->code, 1))
		return 0;
	/* push %rbp is followed by a move to ah, another to rbp, and an indirect jump. */
	first = walk->code & 0xff;
	return first == 0xb4 || first == 0x48 || first == 0xff ? 16 : 8;
}

/* The stubs by which traces exit push two bytes, with jumps between and after. */
WALK_FUNCTION int luajit_is_in_exit_stub(struct walk *walk)
{
	uint64_t code;

	WALK_REQUIRE(walk);
	if (!walk->at.exact ||
	    !env_read_code(walk, LUAJIT_WORK(walk)->native_pc - 4, &walk->code, 8))
		return false;
	code = walk->code;
	if ((code >> 32 & 0xff) == 0x6a)
		return (code >> 48 & 0xff) == 0xeb || (code >> 48 & 0xff) == 0x6a ||
		       (code & 0xff00ff) == 0x6a00eb;
	return (code >> 16 & 0xff00ff) == 0xeb006a ||
	       ((code & 0xff00ff) == 0x6a006a &&
		((code >> 32 & 0xff) == 0xe9 || (code >> 32 & 0xff) == 0xff));
}

enum luajit_code {
	LUAJIT_IN_FOREIGN_CODE,
	LUAJIT_IN_TRACE,
	LUAJIT_IN_EXIT_STUB,
};

WALK_FUNCTION int luajit_classify(struct walk *walk)
{
	WALK_REQUIRE(walk);
	/* Traces keep r14 on the dispatch table, which leads into the interpreter. */
	if (luajit_global(walk, 0) - LUAJIT(walk)->start >= LUAJIT(walk)->size)
		return LUAJIT_IN_FOREIGN_CODE;
	if (luajit_is_in_current_trace(walk))
		return LUAJIT_IN_TRACE;
	if (luajit_is_in_exit_stub(walk))
		return LUAJIT_IN_EXIT_STUB;
	/* With no trace running, there is no need to search. */
	if (LUAJIT_READ(walk,
			LUAJIT_WORK(walk)->dispatch + (uint64_t)(int64_t)LUAJIT(walk)->trace_base,
			word) &&
	    !LUAJIT_WORK(walk)->word)
		return LUAJIT_IN_FOREIGN_CODE;
	return luajit_is_in_other_trace(walk) ? LUAJIT_IN_TRACE : LUAJIT_IN_FOREIGN_CODE;
}

/* Gives the kind of span that anonymous code is like, with its bytes above. */
static ALWAYS_INLINE int luajit_span_of_anonymous(struct walk *walk)
{
	int code = luajit_classify(walk), bytes;

	if (code != LUAJIT_IN_FOREIGN_CODE)
		return code == LUAJIT_IN_TRACE ? LUAJIT_COMPILED : LUAJIT_EXITING;
	bytes = luajit_callback_frame(walk);
	return bytes ? LUAJIT_EDGE | bytes << 8 : LUAJIT_ORDINARY;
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
	work->dispatch = luajit_register(walk, LUAJIT_DISPATCH);
	span = work->native_pc - LUAJIT(walk)->start < LUAJIT(walk)->size
		       ? luajit_find_span(walk, work->native_pc - LUAJIT(walk)->start)
		       : luajit_span_of_anonymous(walk);
	kind = span & 0xff;
	work->c_frame = walk->at.registers[NATIVE_SP] + (uint8_t)(span >> 8);
	if (kind == LUAJIT_DISPATCHING)
		kind = walk->at.registers[LUAJIT_PC] % 4 == LUAJIT_LINK_C ? LUAJIT_BETWEEN
									  : LUAJIT_RUNNING;
	switch (kind) {
	case LUAJIT_RUNNING:
		return luajit_step_running(walk);
	case LUAJIT_BETWEEN:
	case LUAJIT_CALLBACK:
	case LUAJIT_RETURNING:
		return luajit_step_between(walk, kind);
	case LUAJIT_COMPILED:
	case LUAJIT_EXITING:
		return luajit_step_trace(walk,
					 kind == LUAJIT_COMPILED ? work->trace.stack_bytes
					 : walk->at.exact	 ? 0
								 : LUAJIT_EXIT_STATE_BYTES,
					 kind == LUAJIT_COMPILED);
	case LUAJIT_LEAF:
		LUAJIT_STATE(walk)[LUAJIT_AWAITED_WORDS] = work->c_frame;
		return luajit_step_partial(walk, (uint8_t)(span >> 8), 0);
	case LUAJIT_EDGE:
		return luajit_step_partial(walk, (uint8_t)(span >> 8), LUAJIT_SAVED_SLOTS);
	default:
		return WALK_NATIVE;
	}
}
