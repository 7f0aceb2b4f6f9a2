/* What V8's step and its namer share. */
#pragma once

#include <stdint.h>

/* Offsets are from an object's start, which is its tagged pointer minus one. */
struct v8_layout {
	uint64_t wasm_markers; /* A bit for each type of frame. */
	uint16_t regexp_marker;
	uint16_t function_shared;
	uint16_t shared_script, shared_literal_id;
};

enum {
	V8_SHARED_DATA = 8, /* A small integer if the function is a built-in. */
	V8_MOST_SHARED_BYTES = 64,
	V8_SCRIPT_ID = 64,
};

/*
 * A frame is three words, and the first is its kind above the address of a SharedFunctionInfo. The
 * third has v8_fingerprint() above a detail.
 *
 *   kind          second word             detail
 *   interpreted   its BytecodeArray       the offset in that, or 0
 *   compiled      its PC                  v8_code_hash()
 *   edge          its PC                  the same; the function is not known
 *
 * The other kinds are the first word alone.
 */
enum v8_frame_kind {
	V8_INTERPRETED, /* Or any function whose PC is not known. */
	V8_COMPILED,
	V8_EDGE, /* In a prologue or epilogue. */
	V8_REGEXP,
	V8_WASM,
	V8_STUB,
};

enum {
	V8_KIND_SHIFT = 52,
	V8_FRAME_WORDS = 3
};

/* Flags in the first word. A late function was read after the program had run on. */
#define V8_IS_LATE (UINT64_C(1) << 51)
#define V8_IS_INTERRUPTED (UINT64_C(1) << 50)
#define V8_ADDRESS_MASK (V8_IS_INTERRUPTED - 1)

/* Once a bytecode handler returns, the interpreter loads the BytecodeArray from its frame. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#define V8_AFTER_DISPATCH 0xe0658b4cU /* mov -32(%rbp), %r12 */
#define V8_CODE_ALIGNMENT 64
#else
#define V8_AFTER_DISPATCH 0xf85e03b4U /* ldur x20, [x29, #-32] */
#define V8_CODE_ALIGNMENT 32
#endif

/* The two numbers tell a function from any other that takes its address. */
static inline uint32_t v8_fingerprint(uint64_t script_id, uint64_t literal_id)
{
	return (uint32_t)(script_id >> 32) * 0x9e3779b1U + (uint32_t)literal_id;
}

/* Of the 8 bytes on each side of a PC. */
static inline uint32_t v8_code_hash(uint64_t before, uint64_t after)
{
	return (uint32_t)((before * 0x9e3779b97f4a7c15 + after) * 0xff51afd7ed558ccd >> 32);
}
