/*
 * LuaJIT's registers and native frames on arm64. See walk/runtimes/luajit_port.h.
 *
 * Below C code the interpreter's registers are mostly lost, since a packed rule does not say where
 * they were saved. x29 is not, and traces leave it pointing into the C frame.
 */
#pragma once

#include "walk/runtimes/luajit_port.h"

/* The interpreter's registers. */
enum {
	LUAJIT_RESULTS = 2,
	LUAJIT_OLD_BASE = 17,
	LUAJIT_BASE = 19,
	LUAJIT_PC = 21,
};

enum {
	LUAJIT_C_FRAME_BYTES = 208,

	/* In a C frame. */
	LUAJIT_PREVIOUS_SLOT = 0,
	LUAJIT_PC_SLOT = 8,
	LUAJIT_RECORD_SLOT = 192,
	LUAJIT_SAVED_SLOTS = NATIVE_RETURN_AT_TOP | NATIVE_FP_BELOW_RETURN,

	LUAJIT_EXIT_STATE_BYTES = 512,
	LUAJIT_CALLBACK_TARGET = 16, /* In the page of stubs by which C enters FFI callbacks. */
};

#define LUAJIT_SAVE_LINK 0xf90003feU /* str x30, [sp] */

static ALWAYS_INLINE bool luajit_find_c_frame(struct walk *walk, bool is_in_trace)
{
	uint64_t c_frame = walk->at.registers[NATIVE_FP] - LUAJIT_RECORD_SLOT;
	uint64_t limit = walk_lacks_sp(walk) ? LARGEST_GUESSED_FRAME
					     : LUAJIT_LARGEST_TRACE_FRAME + LUAJIT_EXIT_STATE_BYTES;

	(void)is_in_trace;
	LUAJIT_WORK(walk)->c_frame = c_frame;
	return c_frame - walk->at.registers[NATIVE_SP] <= limit;
}

/* x22 has it too, unless it is lost. */
static ALWAYS_INLINE uint64_t luajit_dispatch(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);

	if (!luajit_find_c_frame(walk, true) ||
	    !env_read_metadata(walk, luajit_c_slot(walk, LUAJIT_THREAD_SLOT), &work->thread,
			       sizeof work->thread))
		return 0;
	return work->thread.type == LUAJIT_THREAD ? work->thread.globals : 0;
}

static ALWAYS_INLINE uint64_t luajit_stack_pointer(struct walk *walk)
{
	return walk_lacks_sp(walk) ? walk->at.registers[NATIVE_FP] - LUAJIT_RECORD_SLOT
				   : walk->at.registers[NATIVE_SP];
}

WALK_FUNCTION int luajit_leave(struct walk *walk, int has_trace)
{
	uint64_t record, fp;

	WALK_REQUIRE(walk);
	(void)has_trace;
	record = LUAJIT_WORK(walk)->c_frame + LUAJIT_RECORD_SLOT;
	WALK_TRY(walk_read(walk, record));
	fp = walk->value;
	WALK_TRY(walk_read(walk, record + 8));
	WALK_TRY(walk_move(walk, plain_address(walk->value), record + 16, fp));
#pragma GCC unroll 10
	for (uint64_t i = 0; i < 10; i++) {
		if (walk_peek(walk, record - 8 - 8 * i) != WALK_GOING)
			break;
		walk->at.registers[LUAJIT_BASE + i] = walk->value;
		walk->at.known |= 1U << (LUAJIT_BASE + i);
	}
	return WALK_GOING;
}

/* coroutine.resume moves the base past its first argument. */
static ALWAYS_INLINE bool luajit_try_registers(struct walk *walk, uint64_t base, uint64_t pc)
{
	return luajit_try(walk, base, pc, LUAJIT_FITTING) ||
	       (base == LUAJIT_WORK(walk)->thread.base + 8 &&
		luajit_try(walk, base - 8, pc, LUAJIT_FITTING));
}

static ALWAYS_INLINE bool luajit_try_waiting(struct walk *walk, int kind)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t pc = luajit_register(walk, LUAJIT_PC);

	if (!pc && kind == LUAJIT_ALL_SAVED)
		pc = luajit_c_slot(walk, LUAJIT_PC_SLOT);
	if (work->base)
		return luajit_try(walk, work->base, pc, LUAJIT_ANY);
	if (kind == LUAJIT_BASE_SAVED || kind == LUAJIT_ALL_SAVED)
		return luajit_try(walk, work->thread.base, pc, LUAJIT_ANY);
	return luajit_try_registers(walk, luajit_register(walk, LUAJIT_BASE), pc);
}

static ALWAYS_INLINE bool luajit_try_interrupted(struct walk *walk, int kind)
{
	uint64_t base = walk->at.registers[LUAJIT_BASE], pc = walk->at.registers[LUAJIT_PC];

	if (kind == LUAJIT_CALLING)
		return luajit_try(walk, walk->at.registers[LUAJIT_OLD_BASE], pc, LUAJIT_INSIDE);
	if (kind == LUAJIT_LINKING)
		return luajit_try(walk, base, pc, LUAJIT_LINK_ONLY);
	if (kind == LUAJIT_COPYING)
		return luajit_try(walk, walk->at.registers[LUAJIT_RESULTS] + 16, pc,
				  LUAJIT_LINK_ONLY);
	if (luajit_try_registers(walk, base, pc))
		return true;
	/* A return has its link in the PC. One to Lua is checked by the function it leads to. */
	return (pc % 4 == LUAJIT_LINK_LUA || luajit_word(walk, base - 8) == pc) &&
	       luajit_try(walk, base, pc, LUAJIT_LINK_ONLY);
}

/* The registers are still the trace's. */
static ALWAYS_INLINE bool luajit_try_exiting(struct walk *walk)
{
	(void)walk;
	return false;
}

/* No span is LUAJIT_RETURNING. */
static ALWAYS_INLINE uint64_t luajit_base_returning(struct walk *walk)
{
	(void)walk;
	return 0;
}

/* Each of a trace's exits calls one stub, which saves x30 and calls the handler. */
WALK_FUNCTION int luajit_is_in_exit_stub(struct walk *walk)
{
	uint64_t pc, callee;

	WALK_REQUIRE(walk);
	pc = LUAJIT_WORK(walk)->native_pc;
	if (!walk->at.exact || !env_read_code(walk, pc - 4, &walk->code, 8))
		return false;
	if ((uint32_t)walk->code == LUAJIT_SAVE_LINK || walk->code >> 32 == LUAJIT_SAVE_LINK)
		return true;
	callee = native_direct_callee(walk->code, pc + 4);
	return callee && env_read_code(walk, callee, &walk->code, 8) &&
	       (uint32_t)walk->code == LUAJIT_SAVE_LINK;
}

static ALWAYS_INLINE int luajit_span_of_anonymous(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t page = work->native_pc - work->native_pc % WALK_WINDOW;

	/* Traces do not store their number, so there is always a search. */
	if (work->dispatch && luajit_may_run_trace(walk)) {
		if (luajit_is_in_exit_stub(walk))
			return LUAJIT_EXITING;
		work->traces = luajit_global(walk, LUAJIT(walk)->traces);
		if (luajit_is_in_other_trace(walk))
			return LUAJIT_COMPILED;
	}
	if (walk->at.exact && LUAJIT(walk)->callback &&
	    env_read_code(walk, page + LUAJIT_CALLBACK_TARGET, &walk->code, 8) &&
	    walk->code == LUAJIT(walk)->callback)
		return LUAJIT_LEAF;
	return LUAJIT_ORDINARY;
}
