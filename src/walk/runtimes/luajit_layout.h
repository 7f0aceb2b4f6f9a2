/* What LuaJIT's step and its namer share: LuaJIT 2.1's objects with GC64, and our frames. */
#pragma once

#include "walk/state.h"

enum luajit_type {
	LUAJIT_STRING = 4,
	LUAJIT_THREAD = 6,
	LUAJIT_PROTOTYPE,
	LUAJIT_FUNCTION,
	LUAJIT_TRACE,
};

/* GCstr. The text follows. */
struct luajit_string {
	uint64_t next;
	uint8_t marked, type, reserved, hash_kind;
	uint32_t id, hash, length;
};

/* GCproto. Bytecode, constants and debug information follow, in `size` bytes with this. */
struct luajit_prototype {
	uint64_t next;
	uint8_t marked, type, parameter_count, frame_size;
	uint32_t instruction_count;
	uint64_t unused[2], constants, upvalues;
	uint32_t object_count, number_count, size;
	uint8_t upvalue_count, flags;
	uint16_t trace;
	uint64_t chunk;
	uint32_t first_line, line_count;
	uint64_t lines, upvalue_names, variables;
};

/* The interpreter has one unwind rule, which is right only for LUAJIT_RUNNING. */
enum luajit_span_kind {
	LUAJIT_RUNNING,	    /* The C frame lies `bytes` above the stack pointer. */
	LUAJIT_DISPATCHING, /* The same, or LUAJIT_BETWEEN if C is making the call. */
	LUAJIT_BETWEEN,	    /* There is a C frame, but no Lua function runs in it. */
	LUAJIT_CALLBACK,    /* The same, though an FFI callback's Lua frame may be in place. */
	LUAJIT_RETURNING,   /* The same, and L->base is not yet that of the C function. */
	LUAJIT_COMPILED,    /* A trace, outside the interpreter. */
	LUAJIT_EXITING,	    /* Leaving a trace, whose stack is still there. */
	LUAJIT_EDGE,	    /* A prologue or epilogue, with `bytes` of the C frame. */
	LUAJIT_LEAF,	    /* A subroutine with a frame of `bytes`. */
	LUAJIT_ORDINARY,    /* Its own unwind rule is right. */
	LUAJIT_UNKNOWN,	    /* The stack pointer may be anywhere. */

	/* On arm64, these are LUAJIT_RUNNING with more that is known. */
	LUAJIT_CALLING,	   /* The callee's frame is half made, and x17 has the caller's base. */
	LUAJIT_LINKING,	   /* The same, but the PC is the callee's link. */
	LUAJIT_COPYING,	   /* Results are overwriting the frame at x2, whose link is the PC. */
	LUAJIT_BASE_SAVED, /* Its calls to C store the base in L->base first. */
	LUAJIT_ALL_SAVED,  /* They also store the PC in the C frame. */
};

struct luajit_span {
	uint16_t start; /* From the interpreter's. It lasts until the next span. */
	uint8_t kind, bytes;
};

enum {
	LUAJIT_SPANS = 112,
};

struct luajit_layout {
	uint64_t start, size; /* Of the interpreter. */
	uint64_t callback;    /* lj_vm_ffi_callback. */
	/* From the dispatch table, which r14 points to. On arm64, from global_State. */
	int32_t globals, vm_state, current_thread, trace_base, traces;
	uint32_t first_header; /* BC_FUNCF. Opcodes from here on begin a function. */
	uint32_t span_count;
	struct luajit_span spans[LUAJIT_SPANS];
};

/*
 * A frame is three words: two stamps, its own place, and that of the call which names it, or 0. A
 * place is a prototype and the number of an instruction. With no prototype, the number is that of a
 * built-in function, or LUAJIT_C_FUNCTION.
 */
enum {
	LUAJIT_FRAME_WORDS = 3,
	LUAJIT_POSITION_BITS = 20,
	LUAJIT_NO_POSITION = (1 << LUAJIT_POSITION_BITS) - 1,
	LUAJIT_C_FUNCTION = 1,
	LUAJIT_STAMP_BITS = 28,
	LUAJIT_TAIL_WORDS = 16,
};

static ALWAYS_INLINE uint64_t luajit_place(uint64_t prototype, uint64_t position)
{
	return prototype / 8 << LUAJIT_POSITION_BITS | position;
}

/* What tells a prototype from another that has taken its address. */
struct luajit_identity {
	struct luajit_prototype prototype;
	struct luajit_string chunk;
	uint64_t tail[LUAJIT_TAIL_WORDS]; /* Its last bytes, which hold names; then zeros. */
};

/* The JIT compiler patches bytecode, so that is left out. */
static ALWAYS_INLINE uint64_t luajit_tail_size(const struct luajit_prototype *prototype)
{
	uint64_t size =
		prototype->size - sizeof *prototype - UINT64_C(4) * prototype->instruction_count;

	return size < sizeof(uint64_t[LUAJIT_TAIL_WORDS]) ? size
							  : sizeof(uint64_t[LUAJIT_TAIL_WORDS]);
}

static ALWAYS_INLINE uint64_t luajit_mix(uint64_t hash, uint64_t word)
{
	return (hash ^ hash >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static ALWAYS_INLINE uint64_t luajit_stamp(const struct luajit_identity *identity)
{
	const struct luajit_prototype *prototype = &identity->prototype;
	uint64_t hash = luajit_mix(prototype->size, prototype->chunk);

	hash = luajit_mix(hash, (uint64_t)prototype->first_line << 32 | prototype->line_count);
	hash = luajit_mix(hash, (uint64_t)identity->chunk.id << 32 | identity->chunk.hash);
#pragma GCC unroll 16
	for (unsigned i = 0; i < LUAJIT_TAIL_WORDS; i++)
		hash = luajit_mix(hash, identity->tail[i]);
	return luajit_mix(hash, prototype->instruction_count) >> (64 - LUAJIT_STAMP_BITS);
}
