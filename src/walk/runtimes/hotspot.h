/*
 * HotSpot's frames on x86-64. All are on the thread's own stack, so a deferred walk can take them.
 *
 * Interpreted frames are linked by rbp. A compiled frame has a fixed size, with the caller's rbp
 * under its return address, and uses rbp as it likes. Stubs follow no one convention.
 */
#pragma once

#include "walk/runtimes/hotspot_exceptions.h"

enum {
	RAX = 0,
	RBX = 3,
	R13 = 13,

	/* Below an interpreted frame's rbp. */
	SENDER_SP_SLOT = 8,
	LAST_SP_SLOT = 16, /* Zero unless the frame is calling a Java method. */
	METHOD_SLOT = 24,
	BYTECODE_SLOT = 64,
	FIXED_FRAME_BYTES = 72,

	LARGEST_INTERPRETED_FRAME = 1 << 20,
	LARGEST_STUB_FRAME = 4096,
	MOST_ARGUMENT_BYTES = 1 << 19, /* With locals, which the interpreter adds to them. */
	LONGEST_BYTECODE = 1 << 16,
	LONGEST_ADAPTER = 512,
};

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

static ALWAYS_INLINE bool is_just_above(uint64_t address, uint64_t sp, uint64_t distance)
{
	return address % 8 == 0 && address - sp <= distance;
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

WALK_FUNCTION uint64_t hotspot_identify(struct walk *walk, uint64_t method)
{
	uint64_t body, holder, name_index;

	WALK_REQUIRE(walk);
	body = metadata_word(walk, method + HOTSPOT(walk)->method_body);
	if (!env_read_metadata(walk, body, walk->note, 64))
		return 0;
	name_index = walk_field(walk, HOTSPOT(walk)->body_name, 2);
	holder = metadata_word(walk, walk_field(walk, HOTSPOT(walk)->body_pool, 8) +
					     HOTSPOT(walk)->pool_holder);
	return hotspot_fingerprint(metadata_word(walk, holder + HOTSPOT(walk)->class_name),
				   name_index);
}

/* The interpreter was interrupted, and rbp is not that of a running method with a whole frame. */
static ALWAYS_INLINE int step_between_methods(struct walk *walk, uint64_t sp, uint64_t fp)
{
	bool is_found;

	if (is_just_above(fp, sp, FIXED_FRAME_BYTES - 8) && try_frame(walk, fp + 16, true)) {
		HOTSPOT_WORK(walk)->sp = fp == sp ? register_or_zero(walk, R13)
						  : hotspot_stack_word(walk, fp - SENDER_SP_SLOT);
		is_found = is_just_above(HOTSPOT_WORK(walk)->sp, fp, MOST_ARGUMENT_BYTES);
	} else {
		is_found = hotspot_try_entry(walk) || hotspot_try_exit(walk);
	}
	describe_frame(walk, HOTSPOT_INTERPRETER, 0, 0);
	return hotspot_leave(walk, is_found);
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

static ALWAYS_INLINE int hotspot_step_interpreted(struct walk *walk)
{
	uint64_t sp, fp, bytecode, running, method, sender;
	bool is_calling, is_frame;

	sp = walk->at.registers[NATIVE_SP];
	fp = walk->at.registers[NATIVE_FP];
	is_frame = is_just_above(fp - FIXED_FRAME_BYTES, walk_is_exact(walk) ? sp : sp - 8,
				 LARGEST_INTERPRETED_FRAME);
	bytecode = is_frame ? hotspot_stack_word(walk, fp - BYTECODE_SLOT) : 0;
	method = is_frame ? hotspot_stack_word(walk, fp - METHOD_SLOT) : 0;
	is_calling = is_frame && hotspot_stack_word(walk, fp - LAST_SP_SLOT);
	sender = is_frame ? hotspot_stack_word(walk, fp - SENDER_SP_SLOT) : 0;
	is_frame = method && is_just_above(sender, fp, MOST_ARGUMENT_BYTES) &&
		   is_in_code_cache(walk, hotspot_take_caller(walk, fp + 16, true));
	if (walk_is_exact(walk) && (!is_frame || (is_calling && !is_between_calls(walk, sp, fp))))
		return step_between_methods(walk, sp, fp);
	if (!is_frame || (is_calling && !walk_is_exact(walk) && !IS_AMONG_JAVA(walk))) {
		describe_frame(walk, HOTSPOT_INTERPRETER, 0, 0);
		if (hotspot_try_unwinding_interpreter(walk, frame_address(walk->at.frame) + 1))
			return hotspot_leave(walk, true);
		if (!is_frame)
			return hotspot_leave(walk, false);
		hotspot_take_caller(walk, fp + 16, true);
	}
	HOTSPOT_WORK(walk)->sp = sender;
	/* The slot is brought up to date only for a call. */
	running = is_calling ? 0 : register_or_zero(walk, R13);
	if (bytecode && running - bytecode + LONGEST_BYTECODE < 2 * LONGEST_BYTECODE)
		bytecode = running;
	describe_frame(walk, HOTSPOT_INTERPRETED, method, bytecode);
	HOTSPOT_WORK(walk)->words[2] = hotspot_identify(walk, method);
	return hotspot_leave(walk, true);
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

static ALWAYS_INLINE int hotspot_step_compiled(struct walk *walk, uint64_t pc, uint64_t frame_size)
{
	uint64_t sp, blob, id;
	bool is_in_prologue, is_in_stub, is_doubtful;
	int partial = 0;

	sp = walk->at.registers[NATIVE_SP];
	blob = HOTSPOT_WORK(walk)->blob;
	id = blob_field(walk, HOTSPOT(walk)->compile_id, 4) << 32;
	is_in_stub = pc - blob >= blob_field(walk, HOTSPOT(walk)->stubs, 4);
	is_in_prologue = (int64_t)(pc - blob_address(walk, HOTSPOT(walk)->code)) <
			 (int16_t)blob_field(walk, HOTSPOT(walk)->frame_complete, 2);
	is_doubtful = HOTSPOT(walk)->barriers_push && !IS_AMONG_JAVA(walk);
	if (walk_is_exact(walk))
		partial =
			is_in_stub && sp % 16 ? 8 : hotspot_partial_frame(walk, pc, is_in_prologue);
	else if (blob_deoptimises_at(walk, pc))
		pc = hotspot_stack_word(walk, sp + blob_field(walk, HOTSPOT(walk)->original_pc, 4));
	describe_frame(walk, partial || is_in_prologue ? HOTSPOT_COMPILED_EDGE : HOTSPOT_COMPILED,
		       blob, id | (uint32_t)(pc - blob + walk_is_exact(walk)));
	/* The method has called a stub of its own, which jumps on to the callee. */
	if (partial && is_in_stub)
		describe_frame(walk, HOTSPOT_DISPATCH, 0, 0);
	if (partial || !frame_size)
		return try_frame(walk, sp + (partial == 16 ? 16U : 8U), partial == 16)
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

/* An interrupted stub may have no frame, part of one, or all. The call that led to it tells which.
 */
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

/* Dispatch stubs and adapters are jumped to, and never make a frame. */
static ALWAYS_INLINE bool is_frameless(struct walk *walk, uint64_t name, bool *is_adapter)
{
	if (!env_read_metadata(walk, name, &walk->code, 8))
		return false;
	*is_adapter = (uint32_t)walk->code == 0x2f433249;	  /* "I2C/C2I adapters" */
	return *is_adapter || walk->code == 0x6320656c62617476 || /* "vtable chunks" */
	       walk->code == 0x6143656e696c6e49 ||		  /* "InlineCacheBuffer" */
	       walk->code == 0x6148646f6874654d;		  /* "MethodHandles adapters" */
}

static ALWAYS_INLINE int hotspot_step_stub(struct walk *walk, uint64_t pc, uint64_t frame_size)
{
	uint64_t sp, fp, name;
	bool is_adapter = false;

	sp = walk->at.registers[NATIVE_SP];
	fp = walk->at.registers[NATIVE_FP];
	name = blob_field(walk, HOTSPOT(walk)->name, 8);
	describe_frame(walk, HOTSPOT_STUB, HOTSPOT_WORK(walk)->blob, name);
	if (walk_is_exact(walk)) {
		if (is_frameless(walk, name, &is_adapter))
			return hotspot_leave(walk, is_adapter && hotspot_has_set_sender(walk, pc)
							   ? hotspot_try_entry(walk)
							   : try_frame(walk, sp + 8, false));
		return hotspot_try_rethrowing(walk, pc, name, frame_size) ||
				       hotspot_try_interrupted_stub(walk, frame_size)
			       ? hotspot_leave(walk, true)
			       : hotspot_leave_by_code(walk, true);
	}
	/* The rest of a virtual thread's frames are still on the heap. Its carrier's are at rbp. */
	if (IS_AMONG_JAVA(walk) && hotspot_is_return_barrier(walk, pc)) {
		WALK_TRY(walk_push_missing(walk, RUNTIME_hotspot));
		if (!try_frame(walk, fp + 16, true))
			return OUTCOME_NO_RULE;
		return walk_move(walk, HOTSPOT_WORK(walk)->pc, fp + 16, HOTSPOT_WORK(walk)->fp);
	}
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

WALK_FUNCTION int hotspot_step(struct walk *walk, uint64_t rule)
{
	uint64_t pc, fp, *remembered;
	int32_t words;

	WALK_REQUIRE(walk);
	(void)rule;
	pc = frame_address(walk->at.frame) + !walk_is_exact(walk);
	fp = walk->at.registers[NATIVE_FP];
	if (is_in_interpreter(walk, pc))
		return hotspot_step_interpreted(walk);
	if (pc == HOTSPOT(walk)->call_stub_return) {
		if (!is_just_above(fp, walk->at.registers[NATIVE_SP] - 8, LARGEST_STUB_FRAME))
			return OUTCOME_BAD_FRAME;
		hotspot_take_caller(walk, fp + 16, true);
		return walk_move(walk, HOTSPOT_WORK(walk)->pc, fp + 16, HOTSPOT_WORK(walk)->fp);
	}
	if (!find_blob(walk, pc))
		return walk_is_exact(walk) && walk_push_current(walk) ? OUTCOME_NO_RULE
								      : OUTCOME_BAD_FRAME;
	HOTSPOT_WORK(walk)->start = HOTSPOT_WORK(walk)->blob;
	HOTSPOT_WORK(walk)->end =
		HOTSPOT_WORK(walk)->blob + blob_field(walk, HOTSPOT(walk)->size, 4);
	if (!walk_is_exact(walk)) {
		remembered = remembered_blob(walk, pc);
		remembered[0] = pc ^ walk->salt;
		remembered[1] = HOTSPOT_WORK(walk)->blob;
	}
	words = (int32_t)blob_field(walk, HOTSPOT(walk)->frame_size, 4);
	words = words < 0 ? 0 : words;
	return blob_is_method(walk) ? hotspot_step_compiled(walk, pc, 8 * (uint64_t)words)
				    : hotspot_step_stub(walk, pc, 8 * (uint64_t)words);
}
