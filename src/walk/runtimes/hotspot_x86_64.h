/* Where HotSpot's interrupted code and stubs return to on x86-64. Part of hotspot.h. */
#pragma once

#include "walk/runtimes/hotspot_exceptions.h"

enum {
	RAX = 0,
	RBX = 3,
	R13 = 13,

	BYTECODE_REGISTER = R13,
	BYTECODE_SLOT = 64,
	FIXED_FRAME_BYTES = 72,
	MOST_PUSHED_BYTES = 96,
};

static ALWAYS_INLINE bool begins_return_barrier(uint64_t code)
{
	return (code & 0xffffff) == 0xa78b49; /* mov OFFSET(%r15), %rsp */
}

/* Whether `pc` follows a call that is seen to go into the blob being stepped over. */
WALK_FUNCTION int hotspot_called_here(struct walk *walk, uint64_t pc)
{
	struct hotspot_work *work;
	uint64_t target, last;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	if (!is_in_code_cache(walk, pc) || !env_read_metadata(walk, pc - 16, work->code, 16))
		return false;
	last = load_word(&work->code[8]);
	if (work->code[11] == 0xe8)
		target = pc + (uint64_t)(int64_t)(int32_t)(last >> 32);
	else if (last >> 40 == 0xd2ff41 && work->code[3] == 0x49 && work->code[4] == 0xba)
		target = load_word(&work->code[5]); /* movabs $TARGET, %r10; call *%r10 */
	else
		return false;
	return target >= work->start && target < work->end;
}

/* Leaves a frame that fits no pattern. Its instructions tell, but only user space reads those. */
WALK_FUNCTION int hotspot_leave_by_code(struct walk *walk, int may_be_called_natively)
{
	uint64_t rule, cfa;
	int status;

	WALK_REQUIRE(walk);
	status = env_inspect_code(walk, true);
	if (status != WALK_GOING)
		return status == WALK_DEFERRED ? status : hotspot_leave(walk, false);
	rule = walk->value;
	cfa = walk->at.registers[rule & PACKED_FROM_FP ? NATIVE_FP : NATIVE_SP] + (rule >> 32);
	return hotspot_leave(walk, try_frame(walk, cfa, (rule & 15) == 1) ||
					   (may_be_called_natively &&
					    walk_follows_call(walk, HOTSPOT_WORK(walk)->pc) > 0));
}

/*
 * On the way into an interpreted method, r13 holds the caller's stack pointer, and the return
 * address is on top of the stack or, while the stack grows, in rax.
 */
WALK_FUNCTION int hotspot_try_entry(struct walk *walk)
{
	struct hotspot_work *work;
	uint64_t sp, sender;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	sp = walk->at.registers[NATIVE_SP];
	sender = register_or_zero(walk, R13);
	if (!is_just_above(sender, sp, MOST_ARGUMENT_BYTES))
		return false;
	if (!try_frame(walk, sp + 8, false) &&
	    !(work->pc == work->fp && try_frame(walk, sp + 16, false)) &&
	    !hotspot_is_return_address(walk, work->pc = register_or_zero(walk, RAX)))
		return false;
	work->sp = sender;
	return true;
}

/* On the way out, rbx holds the caller's stack pointer, and the return address is popped to r13. */
WALK_FUNCTION int hotspot_try_exit(struct walk *walk)
{
	struct hotspot_work *work;
	uint64_t sp, sender;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	sp = walk->at.registers[NATIVE_SP];
	sender = register_or_zero(walk, RBX);
	work->fp = walk->at.registers[NATIVE_FP];
	work->pc = register_or_zero(walk, R13);
	if (!hotspot_is_return_address(walk, work->pc) && !try_frame(walk, sp + 8, false))
		return false;
	work->sp = is_in_interpreter(walk, work->pc) ? sp + 8 : sender;
	return is_just_above(work->sp, sp, MOST_ARGUMENT_BYTES);
}

static ALWAYS_INLINE uint64_t sender_sp(struct walk *walk, uint64_t fp)
{
	return hotspot_stack_word(walk, fp - SENDER_SP_SLOT);
}

/* The interpreter was interrupted, and rbp is not that of a running method with a whole frame. */
static ALWAYS_INLINE bool try_between_methods(struct walk *walk, uint64_t sp, uint64_t fp)
{
	if (!is_just_above(fp, sp, FIXED_FRAME_BYTES - 8) || !try_frame(walk, fp + 16, true))
		return hotspot_try_entry(walk) || hotspot_try_exit(walk);
	HOTSPOT_WORK(walk)->sp = fp == sp ? register_or_zero(walk, R13) : sender_sp(walk, fp);
	return is_just_above(HOTSPOT_WORK(walk)->sp, fp, MOST_ARGUMENT_BYTES);
}

/* Whether a frame that is marked as calling has no callee yet, or no longer. */
static ALWAYS_INLINE bool is_between_calls(struct walk *walk, uint64_t sp, uint64_t fp)
{
	uint64_t last_sp = hotspot_stack_word(walk, fp - LAST_SP_SLOT);

	/* From JDK 22 on, it counts words from rbp. */
	if ((int64_t)last_sp < 0)
		last_sp = fp + 8 * last_sp;
	/* A return begins by loading that slot: mov -16(%rbp), REGISTER. */
	return last_sp == sp ||
	       (metadata_word(walk, frame_address(walk->at.frame)) & 0xffc7ffff) == 0xf0458b48 ||
	       (metadata_word(walk, frame_address(walk->at.frame) - 4) & 0xffc7ffff) == 0xf0458b48;
}

static ALWAYS_INLINE bool is_running_frame(struct walk *walk, uint64_t sp, uint64_t fp,
					   bool is_calling)
{
	return !is_calling || is_between_calls(walk, sp, fp);
}

/*
 * How much of a compiled frame there is at an interrupted PC, if the instructions there show that
 * it is not all: 8 for the return address alone, 16 with rbp. Otherwise 0.
 */
WALK_FUNCTION int hotspot_partial_frame(struct walk *walk, uint64_t pc, int is_in_prologue)
{
	uint64_t before, here;

	WALK_REQUIRE(walk);
	if (!env_read_metadata(walk, pc - 8, HOTSPOT_WORK(walk)->code, 16))
		return 0;
	before = load_word(&HOTSPOT_WORK(walk)->code[0]);
	here = load_word(&HOTSPOT_WORK(walk)->code[8]);
	if (is_in_prologue) {
		/* Between push %rbp, an optional mov %rsp, %rbp, and sub $SIZE, %rsp. */
		if (((here & 0xfffdff) == 0xec8148 || (here & 0xffffff) == 0xec8b48) &&
		    (before >> 56 == 0x55 || before >> 32 == 0xec8b4855))
			return 16;
		return walk->at.registers[NATIVE_SP] % 16 ? 8 : 0;
	}
	/* add $SIZE, %rsp; pop %rbp; cmp POLL(%r15), %rsp; ja; ret */
	if ((here & 0xff) == 0x5d &&
	    ((before >> 32 & 0xffffff) == 0xc48348 || (before >> 8 & 0xffffff) == 0xc48148 ||
	     (here >> 8 & 0xffff) == 0x3b49 || (here >> 8 & 0xff) == 0xc3))
		return 16;
	/* An exception leaves by a jump instead. */
	if ((here & 0xff) == 0xe9 && before >> 56 == 0x5d &&
	    ((before >> 24 & 0xffffff) == 0xc48348 || (before & 0xffffff) == 0xc48148))
		return 8;
	if ((here & 0xff) == 0xc3 || (here & 0x3fffff) == 0x273b49 ||
	    ((here & 0xffff) == 0x870f &&
	     ((before >> 8 & 0xffffff) == 0xa73b49 || (before >> 32 & 0xffffff) == 0x673b49)))
		return 8;
	return 0;
}

/*
 * How much C2's intrinsics have pushed below an interrupted frame, or -1 if that is in doubt.
 * String.indexOf pushes the old stack pointer last. String.compareTo and others push one word,
 * which shows because a frame is aligned.
 */
WALK_FUNCTION int hotspot_pushed_bytes(struct walk *walk, uint64_t frame_size)
{
	uint64_t sp, saved;

	WALK_REQUIRE(walk);
	sp = walk->at.registers[NATIVE_SP];
	saved = hotspot_stack_word(walk, sp);
	if (saved % 16 == 0 && is_just_above(saved, sp + 8, MOST_PUSHED_BYTES) &&
	    try_frame(walk, saved + frame_size, true))
		return sp % 16 || !try_frame(walk, sp + frame_size, true) ? (int)(saved - sp) : -1;
	if (sp % 16 == 0)
		return 0;
	return hotspot_called_here(walk, hotspot_take_caller(walk, sp + 8 + frame_size, true)) ? 8
											       : -1;
}

static ALWAYS_INLINE int leave_compiled(struct walk *walk, uint64_t pc, uint64_t frame_size,
					bool is_in_prologue, bool is_in_stub)
{
	bool is_doubtful = HOTSPOT(walk)->barriers_push && !IS_AMONG_JAVA(walk);
	uint64_t sp = walk->at.registers[NATIVE_SP];
	int partial = 0, pushed;

	if (walk_is_exact(walk))
		partial =
			is_in_stub && sp % 16 ? 8 : hotspot_partial_frame(walk, pc, is_in_prologue);
	if (partial)
		describe_as_edge(walk);
	/* The method has called a stub of its own, which jumps on to the callee. */
	if (partial && is_in_stub)
		describe_frame(walk, HOTSPOT_DISPATCH, 0, 0);
	if (partial || !frame_size)
		return try_frame(walk, sp + (partial == 16 ? 16U : 8U), partial == 16)
			       ? hotspot_leave(walk, true)
			       : hotspot_leave_by_code(walk, false);
	if (walk_is_exact(walk) && (pushed = hotspot_pushed_bytes(walk, frame_size)))
		return pushed > 0 && try_frame(walk, sp + (uint64_t)pushed + frame_size, true)
			       ? hotspot_leave(walk, true)
			       : hotspot_leave_by_code(walk, false);
	/* A small frame is made by sub, and rbp is stored in it afterwards. */
	if (try_frame(walk, sp + frame_size, !(is_in_prologue && walk_is_exact(walk))) &&
	    (!is_doubtful || hotspot_called_here(walk, HOTSPOT_WORK(walk)->pc)))
		return hotspot_leave(walk, true);
	if (!is_doubtful || env_inspect_code(walk, true) == WALK_GOING ||
	    env_inspect_code(walk, true) == WALK_DEFERRED)
		return hotspot_leave_by_code(walk, false);
	return hotspot_leave(walk, try_frame(walk, sp + frame_size, true));
}

/* An interrupted stub may have no frame, part of one, or all. The call to it tells which. */
WALK_FUNCTION int hotspot_try_interrupted_stub(struct walk *walk, uint64_t frame_size)
{
	uint64_t sp, fp;

	WALK_REQUIRE(walk);
	sp = walk->at.registers[NATIVE_SP];
	fp = walk->at.registers[NATIVE_FP];
	/* C1's search for a handler puts the throwing call in place of its own. */
	if (fp == sp && frame_size == 16 && try_frame(walk, fp + 16, true))
		return true;
	return hotspot_called_here(walk, hotspot_take_caller(walk, sp + 8, false)) ||
	       (is_just_above(fp, sp, LARGEST_STUB_FRAME) &&
		hotspot_called_here(walk, hotspot_take_caller(walk, fp + 16, true))) ||
	       hotspot_called_here(walk, hotspot_take_caller(walk, sp + 16,
							     hotspot_stack_word(walk, sp) == fp)) ||
	       (frame_size &&
		hotspot_called_here(walk, hotspot_take_caller(walk, sp + frame_size, true)));
}

static long find_sender_move(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	uint64_t code = walk_field(walk, index, 5);

	/* lea 8(%rsp), %r13, or in JDK 17 mov %rsp, %r13 */
	walk->value = code == 0x08246c8d4c || (code & 0xffffff) == 0xec8b4c;
	return (long)walk->value;
}

/* Whether an adapter has come as far as putting a compiled caller's stack pointer in r13. */
WALK_FUNCTION int hotspot_has_set_sender(struct walk *walk, uint64_t pc)
{
	uint64_t size;

	WALK_REQUIRE(walk);
	size = pc - HOTSPOT_WORK(walk)->start;
	size = size < LONGEST_ADAPTER ? size : LONGEST_ADAPTER;
	if (!env_read_metadata(walk, pc - size, walk->note, LONGEST_ADAPTER) || size < 3)
		return false;
	env_loop(walk, (uint32_t)size - 2, find_sender_move);
	return (int)walk->value;
}

static ALWAYS_INLINE bool try_frameless(struct walk *walk, uint64_t pc, bool is_adapter)
{
	return is_adapter && hotspot_has_set_sender(walk, pc)
		       ? hotspot_try_entry(walk)
		       : try_frame(walk, walk->at.registers[NATIVE_SP] + 8, false);
}

static ALWAYS_INLINE int leave_interrupted_stub(struct walk *walk, uint64_t pc, uint64_t name,
						uint64_t frame_size)
{
	return hotspot_try_rethrowing(walk, pc, name, frame_size) ||
			       hotspot_try_interrupted_stub(walk, frame_size)
		       ? hotspot_leave(walk, true)
		       : hotspot_leave_by_code(walk, true);
}

static ALWAYS_INLINE int leave_calling_stub(struct walk *walk, uint64_t pc, uint64_t frame_size)
{
	uint64_t sp = walk->at.registers[NATIVE_SP], fp = walk->at.registers[NATIVE_FP];

	/* A safepoint stub returns to a poll, not to after a call. */
	if (frame_size && is_in_code_cache(walk, hotspot_take_caller(walk, sp + frame_size, true)))
		return hotspot_leave(walk, true);
	if (!IS_AMONG_JAVA(walk) && hotspot_try_unwinding_stub(walk, pc))
		return hotspot_leave(walk, true);
	/* Native code calls Java through a stub, which has made a frame by now. */
	if (is_just_above(fp, sp, LARGEST_STUB_FRAME) &&
	    (try_frame(walk, fp + 16, true) ||
	     (IS_AMONG_JAVA(walk) && walk_follows_call(walk, HOTSPOT_WORK(walk)->pc) > 0)))
		return hotspot_leave(walk, true);
	/* The stub behind a method's entry barrier pushes a word before it makes its frame. */
	if (is_just_above(fp, sp, LARGEST_STUB_FRAME) &&
	    hotspot_called_here(walk, hotspot_take_caller(walk, fp + 24, false))) {
		HOTSPOT_WORK(walk)->fp = hotspot_stack_word(walk, fp);
		return hotspot_leave(walk, true);
	}
	return hotspot_leave_by_code(walk, true);
}
