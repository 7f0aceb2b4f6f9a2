/* Whether interrupted V8 code has a frame on x86-64, and where it returns if not. Part of v8.h. */
#pragma once

#include "walk/runtimes/v8_work.h"

enum {
	V8_FUNCTION_REGISTER = 5,
	V8_OFFSET_REGISTER = 9,
	V8_BYTECODE_REGISTER = 12,

	V8_LONGEST_CALL = 7, /* Through a table, where the built-ins are out of direct reach. */
	V8_LONGEST_SEARCH = 1024,
};

static ALWAYS_INLINE bool v8_is_prologue(uint64_t code)
{
	return (uint32_t)code == 0xe5894855; /* push %rbp; mov %rsp, %rbp */
}

/*
 * Baseline code starts with `mov $FRAME_SIZE, %ebx` or `xor %ebx, %ebx`, then `movabs $BYTECODE,
 * %r12`, and then a call that makes the frame. Gives the offset of that call, or 0 for other code.
 */
static ALWAYS_INLINE uint64_t v8_baseline_call(uint64_t start)
{
	if ((uint32_t)start == 0xbc49db33)
		return 12;
	return (start & 0xffff00000000ff) == 0xbc4900000000bb ? 15 : 0;
}

/* Takes the caller from the stack. */
WALK_FUNCTION int v8_returns_at(struct walk *walk, uint64_t address)
{
	WALK_REQUIRE(walk);
	V8_WORK(walk)->sp = address + 8;
	V8_WORK(walk)->fp = walk->at.registers[NATIVE_FP];
	V8_WORK(walk)->pc = walk_peek(walk, address) == WALK_GOING ? walk->value : 0;
	return walk_follows_call(walk, V8_WORK(walk)->pc) > 0;
}

/* The same, where the word may as well be a pointer to data that only looks like a call. */
static ALWAYS_INLINE bool v8_returns_to_v8_at(struct walk *walk, uint64_t address)
{
	return v8_returns_at(walk, address) &&
	       walk_search(walk, V8_WORK(walk)->pc - 1) >> PACKED_RUNTIME_SHIFT == RUNTIME_v8 + 1;
}

/* Of `push REGISTER; ret`, the register's DWARF number plus one. Otherwise 0. */
static ALWAYS_INLINE uint64_t v8_pushed_for_return(uint64_t code)
{
	if ((code & 0xfff8ff) == 0xc35041)
		return 9 + (code >> 8 & 7);
	return (code & 0xfffc) == 0xc350 ? 0x4231U >> 4 * (code & 3) & 15 : 0;
}

/* The same, with `lea OFFSET(%rsp,INDEX,8), %rsp` or `lea OFFSET(BASE), %rsp` first. */
static ALWAYS_INLINE uint64_t v8_drops_arguments(uint64_t code)
{
	if ((code & 0x38fffc) != 0x208d48)
		return 0;
	return v8_pushed_for_return((code >> 16 & 0xff) == 0x64 ? code >> 40 : code >> 32);
}

/*
 * An epilogue drops as many arguments as were passed:
 *
 *   mov %rbp, %rsp; pop %rbp; [cmp $N, COUNT; jg 1f; ret $BYTES]; 1: pop R; lea; push R; ret
 */
static ALWAYS_INLINE int v8_try_epilogue(struct walk *walk, uint64_t pc, uint64_t sp)
{
	uint64_t here = v8_code_word(walk, pc);
	uint64_t number = v8_pushed_for_return(here) | v8_drops_arguments(here);

	if (number) {
		V8_WORK(walk)->sp = sp;
		V8_WORK(walk)->fp = walk->at.registers[NATIVE_FP];
		V8_WORK(walk)->pc = walk_register(walk, number - 1) == WALK_GOING ? walk->value : 0;
		return walk_follows_call(walk, V8_WORK(walk)->pc) > 0;
	}
	if ((here & 0xfe) == 0xc2 || (here & 0xffffff) == 0xc2037f ||
	    (here & 0xffffffffffffff) == 0xc2000000038f0f ||
	    ((here & 0xfc) == 0x58 && v8_drops_arguments(here >> 8)) ||
	    ((here & 0xf8ff) == 0x5841 && v8_drops_arguments(v8_code_word(walk, pc + 2))) ||
	    v8_code_word(walk, pc - 8) >> 32 == 0x5de58b48)
		return v8_returns_at(walk, sp);
	return false;
}

static long v8_look_ahead(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;

	V8_WORK(walk)->is_found = v8_is_prologue(walk_field(walk, V8_WORK(walk)->end + index, 4));
	return (long)V8_WORK(walk)->is_found;
}

/* Compiled code is aligned, and makes its frame within a few instructions. */
WALK_FUNCTION int v8_precedes_prologue(struct walk *walk, uint64_t pc)
{
	uint64_t offset = pc % V8_CODE_ALIGNMENT, call;

	WALK_REQUIRE(walk);
	if (!env_read_metadata(walk, pc - offset, walk->note, V8_CODE_ALIGNMENT + 8))
		return false;
	call = v8_baseline_call(walk_field(walk, 0, 8));
	if (call)
		return offset <= call;
	V8_WORK(walk)->end = offset;
	env_loop(walk, (uint32_t)(V8_CODE_ALIGNMENT - offset), v8_look_ahead);
	return V8_WORK(walk)->is_found != 0;
}

/* Whether the instructions around `pc` show that rbp is the caller's. */
WALK_FUNCTION int v8_try_edge(struct walk *walk, uint64_t pc, uint64_t sp, int is_builtin)
{
	uint64_t code;

	WALK_REQUIRE(walk);
	code = v8_code_word(walk, pc - 1);
	if (v8_is_prologue(code))
		return v8_returns_at(walk, sp + 8);
	if (v8_is_prologue(code >> 8) || (!is_builtin && v8_precedes_prologue(walk, pc)))
		return v8_returns_at(walk, sp);
	return v8_try_epilogue(walk, pc, sp);
}

static long v8_look_back(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	uint64_t at = V8_WORK(walk)->end - index - 1, code = walk_field(walk, at, 4);

	/* Built-ins are aligned, with at least one int3 between them. */
	V8_WORK(walk)->is_found = (at + 1) % V8_CODE_ALIGNMENT == 0 && (code & 0xff) == 0xcc;
	return V8_WORK(walk)->is_found || v8_is_prologue(code);
}

/* Whether no instruction from the start of its built-in up to `pc` makes a frame. */
WALK_FUNCTION int v8_precedes_any_frame(struct walk *walk, uint64_t pc)
{
	uint64_t end = V8_LONGEST_SEARCH + pc % V8_CODE_ALIGNMENT;

	WALK_REQUIRE(walk);
	if (!env_read_metadata(walk, pc - end, walk->note, V8_LONGEST_SEARCH + V8_CODE_ALIGNMENT))
		return false;
	V8_WORK(walk)->end = end;
	env_loop(walk, (uint32_t)end, v8_look_back);
	return V8_WORK(walk)->is_found != 0;
}

/* Baseline code calls a built-in to make its frame. Until that has, rbp is still the caller's. */
static ALWAYS_INLINE void v8_skip_unmade_frame(struct walk *walk)
{
	uint64_t pc = V8_WORK(walk)->pc, sp = V8_WORK(walk)->sp;
	uint64_t offset = pc % V8_CODE_ALIGNMENT;
	uint64_t call = v8_baseline_call(v8_code_word(walk, pc - offset));

	if (!call || offset - call > V8_LONGEST_CALL || v8_returns_to_v8_at(walk, sp))
		return;
	V8_WORK(walk)->pc = pc;
	V8_WORK(walk)->sp = sp;
}

/* Baseline code does not lead to its function, but that is still in a register. */
static ALWAYS_INLINE bool v8_has_function_in_register(struct walk *walk, uint64_t pc)
{
	return v8_baseline_call(v8_code_word(walk, pc - pc % V8_CODE_ALIGNMENT));
}

/* A built-in's own frame can have an old return address on top, in a slot not yet used. */
static ALWAYS_INLINE bool v8_try_frameless_builtin(struct walk *walk, uint64_t pc, uint64_t sp,
						   bool is_in_script_frame)
{
	return v8_returns_to_v8_at(walk, sp) &&
	       (is_in_script_frame || v8_precedes_any_frame(walk, pc));
}
