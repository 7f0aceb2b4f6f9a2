/*
 * The code that carries an exception to a caller. It is jumped to once the thrower's frame is gone,
 * so rbp is then that of some older frame, and must not be taken for its own. Part of
 * hotspot_x86_64.h.
 */
#pragma once

#include "walk/runtimes/hotspot_frames.h"

enum {
	RDX = 1,
	UNDOES_PADDING = 0x08c48348, /* add $8, %rsp: after a call for which it was aligned. */
};

static ALWAYS_INLINE bool resumes_unwinding(const uint8_t *code)
{
	return (uint32_t)load_word(code) == 0xe3ff585a; /* pop %rdx; pop %rax; jmp *%rbx */
}

/* The interpreter has pushed the exception and return address, and asks the VM for a handler. */
WALK_FUNCTION int hotspot_try_unwinding_interpreter(struct walk *walk, uint64_t pc)
{
	struct hotspot_work *work;
	uint64_t sp;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	sp = walk->at.registers[NATIVE_SP];
	if (!env_read_metadata(walk, pc, walk->note, 40))
		return false;
	/* After the padded call come a jump and the plain call, each of either length. */
	if ((uint32_t)load_word(walk->note) == UNDOES_PADDING &&
	    (resumes_unwinding(&walk->note[14]) || resumes_unwinding(&walk->note[17]) ||
	     resumes_unwinding(&walk->note[22]) || resumes_unwinding(&walk->note[25])))
		sp += 8;
	else if (!resumes_unwinding(&walk->note[3]))
		return false;
	if (!try_frame(walk, sp + 8, false))
		return false;
	work->sp = sp + 16;
	return true;
}

/* C1's stub asks the same with only the return address on the stack. */
WALK_FUNCTION int hotspot_try_unwinding_stub(struct walk *walk, uint64_t pc)
{
	WALK_REQUIRE(walk);
	return (uint32_t)metadata_word(walk, pc) == UNDOES_PADDING &&
	       try_frame(walk, walk->at.registers[NATIVE_SP] + 16, false);
}

/* Whether a stub's name begins with these 8 bytes, after the "C1 Runtime " of later releases. */
static ALWAYS_INLINE bool is_runtime_stub(struct walk *walk, uint64_t name, uint64_t text)
{
	return metadata_word(walk, name) == text || metadata_word(walk, name + 11) == text;
}

/*
 * The compilers' stubs, interrupted. Before and after the frame, the return address is on top of
 * the stack, or in rdx.
 */
WALK_FUNCTION int hotspot_try_rethrowing(struct walk *walk, uint64_t pc, uint64_t name,
					 uint64_t frame_size)
{
	struct hotspot_work *work;
	uint64_t sp, code, here;
	bool is_in_register;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	sp = walk->at.registers[NATIVE_SP];
	code = metadata_word(walk, pc - 1);
	here = code >> 8 & 0xffffffff;
	work->pc = register_or_zero(walk, RDX);
	/* pop %rdx; jmp *REGISTER */
	is_in_register = (code & 0xffff) == 0xff5a || (code & 0xffffff) == 0xff415a;
	/* "ExceptionBlob" begins with push %rdx; sub, and goes on for a while after its pop. */
	if (metadata_word(walk, name) == 0x6f69747065637845)
		is_in_register = here == 0xec834852 || work->pc == hotspot_stack_word(walk, sp - 8);
	else if (!is_runtime_stub(walk, name, 0x776f72687465725f) && /* "_rethrow" */
		 !is_runtime_stub(walk, name, 0x00776f7268746572) && /* "rethrow" */
		 !is_runtime_stub(walk, name, 0x655f646e69776e75))   /* "unwind_e" */
		return false;
	/* It copies a word by push and pop. */
	if ((here & 0xffff) == 0x8f48)
		return try_frame(walk, sp + 8 + frame_size, true);
	if (sp % 16)
		return try_frame(walk, sp + 8, false);
	if (is_in_register) {
		work->sp = sp;
		work->fp = walk->at.registers[NATIVE_FP];
		return hotspot_is_return_address(walk, work->pc);
	}
	/* At pop %rbp, or in a stub that only pads the stack. */
	if ((here & 0xff) == 0x5d || !frame_size)
		return try_frame(walk, sp + 16, frame_size != 0);
	return try_frame(walk, sp + frame_size,
			 (here & 0xffbfffff) != 0x242c8948); /* mov %rbp, OFFSET(%rsp) */
}
