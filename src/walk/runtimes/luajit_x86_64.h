/* LuaJIT's registers and native frames on x86-64. See walk/runtimes/luajit_port.h. */
#pragma once

#include "walk/runtimes/luajit_port.h"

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
	LUAJIT_C_FRAME_BYTES = 80,

	/* In a C frame. */
	LUAJIT_RESULTS_SLOT = 8,
	LUAJIT_PREVIOUS_SLOT = 32,
	LUAJIT_SAVED_SLOTS = 0x340021, /* As in a packed rule. */

	/* Under it. */
	LUAJIT_TRACE_FIXED_BYTES = 16,
	LUAJIT_EXIT_STATE_BYTES = 256,

	LUAJIT_STORE_LINK = 0x5a8948, /* mov %rbx, -8(%rdx), less its last byte. */
};

static ALWAYS_INLINE uint64_t luajit_dispatch(struct walk *walk)
{
	return luajit_register(walk, LUAJIT_DISPATCH);
}

static ALWAYS_INLINE uint64_t luajit_stack_pointer(struct walk *walk)
{
	return walk->at.registers[NATIVE_SP];
}

static ALWAYS_INLINE void luajit_saved_at(struct walk *walk, unsigned number, uint64_t address)
{
	walk->at.registers[number] = address;
	walk->at.known |= 1U << number;
	walk->in_memory |= 1U << number;
}

/* Only traces use r12 and r13. */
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

/* Around a call to C, the interpreter keeps its base in L->base or else in rbp. */
static ALWAYS_INLINE bool luajit_try_saved_base(struct walk *walk, uint64_t pc)
{
	return luajit_try(walk, walk->at.registers[NATIVE_FP], pc, LUAJIT_FITTING) ||
	       luajit_try(walk, LUAJIT_WORK(walk)->thread.base, pc, LUAJIT_FITTING);
}

static ALWAYS_INLINE bool luajit_try_waiting(struct walk *walk, int kind)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t pc = luajit_register(walk, LUAJIT_PC);

	(void)kind;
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

static ALWAYS_INLINE bool luajit_try_interrupted(struct walk *walk, int kind)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t base = walk->at.registers[LUAJIT_BASE], pc = walk->at.registers[LUAJIT_PC];

	(void)kind;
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

static ALWAYS_INLINE bool luajit_try_exiting(struct walk *walk)
{
	return walk->at.exact && luajit_try(walk, walk->at.registers[LUAJIT_BASE],
					    walk->at.registers[LUAJIT_PC], LUAJIT_FITTING);
}

/* The PC turns from the link into that base. */
static ALWAYS_INLINE uint64_t luajit_base_returning(struct walk *walk)
{
	uint64_t pc = walk->at.registers[LUAJIT_PC];

	if ((int64_t)pc < 0)
		return -pc;
	return pc >= LUAJIT_WORK(walk)->thread.stack ? pc
						     : walk->at.registers[LUAJIT_BASE] - pc / 8 * 8;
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

/* The thread says where it is, but a deferred walk comes too late to ask. */
static ALWAYS_INLINE bool luajit_find_c_frame(struct walk *walk, bool is_in_trace)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t sp = walk->at.registers[NATIVE_SP];
	uint64_t bytes = is_in_trace	  ? work->trace.stack_bytes
			 : walk->at.exact ? 0
					  : LUAJIT_EXIT_STATE_BYTES;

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
	return luajit_may_run_trace(walk) && luajit_is_in_other_trace(walk)
		       ? LUAJIT_IN_TRACE
		       : LUAJIT_IN_FOREIGN_CODE;
}

static ALWAYS_INLINE int luajit_span_of_anonymous(struct walk *walk)
{
	int code = luajit_classify(walk), bytes;

	if (code != LUAJIT_IN_FOREIGN_CODE)
		return code == LUAJIT_IN_TRACE ? LUAJIT_COMPILED : LUAJIT_EXITING;
	bytes = luajit_callback_frame(walk);
	return bytes ? LUAJIT_EDGE | bytes << 8 : LUAJIT_ORDINARY;
}
