/*
 * Where HotSpot's interrupted code and stubs return to on arm64. Part of hotspot.h.
 *
 * A call leaves nothing on the stack, and the link register is often stale, or one of C2's values.
 * It is believed only where the instructions show that it holds the return address.
 */
#pragma once

#include "walk/runtimes/arm64_path.h"
#include "walk/runtimes/hotspot_frames.h"

enum {
	BYTECODE_REGISTER = 22,
	BYTECODE_SLOT = 72,
	FIXED_FRAME_BYTES = 80,

	/* In instructions. */
	LONGEST_PATH_IN_METHOD = 64,
	LONGEST_PATH_IN_STUB = 512,
	LONGEST_UNWINDING = 6,

	LONGEST_CALL_STUB = 48,
};

_Static_assert(sizeof(struct hotspot_work) <= sizeof(uint64_t[PATH_IN_WORK]), "must not overlap");

static ALWAYS_INLINE bool begins_return_barrier(uint64_t code)
{
	/* ldr x8, [x28, #OFFSET]; mov sp, x8 */
	return (code & 0xffffffffffc003ff) == 0x9100011ff9400388;
}

static ALWAYS_INLINE void take_link(struct walk *walk, uint64_t sp)
{
	HOTSPOT_WORK(walk)->pc = path_sampled_link(walk);
	HOTSPOT_WORK(walk)->sp = sp;
	HOTSPOT_WORK(walk)->fp = walk->at.registers[NATIVE_FP];
}

static ALWAYS_INLINE bool try_link(struct walk *walk, uint64_t sp)
{
	take_link(walk, sp);
	return hotspot_is_return_address(walk, HOTSPOT_WORK(walk)->pc);
}

/* Takes the caller that the path has shown. Gives its PC, or 0. */
WALK_FUNCTION uint64_t hotspot_take_path(struct walk *walk)
{
	struct hotspot_work *work;
	const struct path *path;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
	path = PATH(walk);
	if (!is_just_above(path->sp, walk->at.registers[NATIVE_SP], LARGEST_INTERPRETED_FRAME))
		return 0;
	if (path->result == PATH_LOADS_RECORD)
		return hotspot_take_caller(walk, path->sp, true);
	if (path->result != PATH_STORES_RECORD && path->result != PATH_LEAVES)
		return 0;
	work->sp = path->sp;
	work->fp =
		path->fp_at ? hotspot_stack_word(walk, path->fp_at) : walk->at.registers[NATIVE_FP];
	return work->pc = path->link_at ? plain_address(hotspot_stack_word(walk, path->link_at))
					: path->link;
}

/*
 * An interpreted method's stack pointer lies below its deepest expression stack, and an interpreted
 * callee builds its frame over the part that is not in use.
 */
static ALWAYS_INLINE uint64_t sender_sp(struct walk *walk, uint64_t fp)
{
	uint64_t sender = hotspot_stack_word(walk, fp - SENDER_SP_SLOT);

	return is_just_above(fp, sender, MOST_ARGUMENT_BYTES) &&
			       is_in_interpreter(walk, hotspot_take_caller(walk, fp + 16, true))
		       ? fp + 16
		       : sender;
}

/* The call stub's `mov REGISTER, sp`, which gives the interpreter its caller's stack pointer. */
static ALWAYS_INLINE uint32_t sender_move(struct walk *walk)
{
	return (uint32_t)metadata_word(walk, HOTSPOT(walk)->call_stub_return - 8);
}

/* The register is x13 in JDK 17, and x19 later. */
static ALWAYS_INLINE bool take_sender_sp(struct walk *walk)
{
	uint32_t move = sender_move(walk);

	if (is_in_interpreter(walk, HOTSPOT_WORK(walk)->pc))
		return true;
	HOTSPOT_WORK(walk)->sp = register_or_zero(walk, move & 31);
	return (move & ~31U) == 0x910003e0 &&
	       is_just_above(HOTSPOT_WORK(walk)->sp, walk->at.registers[NATIVE_SP],
			     MOST_ARGUMENT_BYTES);
}

static ALWAYS_INLINE int follow_interpreter(struct walk *walk, uint32_t most_steps)
{
	path_begin(walk, HOTSPOT(walk)->interpreter_start, HOTSPOT(walk)->interpreter_end, 0,
		   PATH_TAKES_BRANCHES | PATH_PASSES_RECORD);
	return path_follow(walk, most_steps);
}

/* Whether the frame pointer has only just been set, so that the slots under it may be stale. */
static ALWAYS_INLINE bool is_new_frame(struct walk *walk, uint64_t sp, uint64_t fp)
{
	return fp - sp == FIXED_FRAME_BYTES &&
	       plain_address(hotspot_stack_word(walk, fp + 8)) == path_sampled_link(walk);
}

static ALWAYS_INLINE bool is_running_frame(struct walk *walk, uint64_t sp, uint64_t fp,
					   bool is_calling)
{
	uint64_t pc = frame_address(walk->at.frame);

	if (!is_calling)
		return !is_new_frame(walk, sp, fp);
	/* The mark stays until just after a return or an exception: stur xzr, [x29, #-16]. */
	return pc - path_sampled_link(walk) <= 8 || (uint32_t)metadata_word(walk, pc) == 0xf81f03bf;
}

/* The interpreter was interrupted, and x29 is not that of a running method with a whole frame. */
static ALWAYS_INLINE bool try_between_methods(struct walk *walk, uint64_t sp, uint64_t fp)
{
	if (is_new_frame(walk, sp, fp) && !hotspot_stack_word(walk, fp - LAST_SP_SLOT))
		return try_frame(walk, fp + 16, true) && take_sender_sp(walk);
	switch (follow_interpreter(walk, LONGEST_PATH_IN_METHOD)) {
	case PATH_STORES_RECORD:
		return try_link(walk, sp) && take_sender_sp(walk);
	case PATH_LEAVES:
		if (is_just_above(sp, PATH(walk)->sp, MOST_ARGUMENT_BYTES))
			PATH(walk)->sp = sp;
		return hotspot_is_return_address(walk, hotspot_take_path(walk));
	case PATH_JUMPS: /* To the method that is being invoked. */
		return is_in_interpreter(walk, PATH(walk)->link) &&
		       walk_follows_call(walk, PATH(walk)->link) == 0 && try_link(walk, sp);
	default:
		return false;
	}
}

/* It has dropped the frame that threw, pushed its return address, and asks the VM for a handler. */
static ALWAYS_INLINE bool hotspot_try_unwinding_interpreter(struct walk *walk, uint64_t pc)
{
	(void)pc;
	return follow_interpreter(walk, LONGEST_UNWINDING) == PATH_LEAVES &&
	       hotspot_is_return_address(walk, hotspot_take_path(walk));
}

/* Where the direct call that ends at `pc` goes, or 0. */
static ALWAYS_INLINE uint64_t callee_before(struct walk *walk, uint64_t pc)
{
	return native_direct_callee(metadata_word(walk, pc - 8), pc);
}

/* Whether the jump before `pc` is one that a method branches to once it has dropped its frame. */
static ALWAYS_INLINE bool is_late_jump(struct walk *walk, uint64_t pc)
{
	uint64_t before = metadata_word(walk, pc - 12);

	/* To a safepoint: adr x8; str x8, [x28, #OFFSET]. To an exception: cbnz x8, 1f; ret; 1: */
	return (before & 0xffc003ff9f00001f) == 0xf900038810000008 || before == 0xd65f03c0b5000048;
}

static ALWAYS_INLINE int leave_compiled(struct walk *walk, uint64_t pc, uint64_t frame_size,
					bool is_in_prologue, bool is_in_stub)
{
	uint64_t sp = walk->at.registers[NATIVE_SP], end = HOTSPOT_WORK(walk)->end;
	int result;

	if (!frame_size)
		return hotspot_leave(walk, try_link(walk, sp));
	/* The method has called a stub of its own, which jumps on to the callee. */
	if (is_in_stub && walk_is_exact(walk) &&
	    pc - callee_before(walk, path_sampled_link(walk)) < LONGEST_CALL_STUB) {
		describe_frame(walk, HOTSPOT_DISPATCH, 0, 0);
		return hotspot_leave(walk, try_link(walk, sp));
	}
	if (is_in_prologue)
		end = blob_address(walk, HOTSPOT(walk)->code) +
		      blob_field(walk, HOTSPOT(walk)->frame_complete, 2);
	/* Only round a call of native code or of a stub does a method push anything. */
	if (IS_AMONG_JAVA(walk) && try_frame(walk, sp + frame_size, true))
		return hotspot_leave(walk, true);
	path_begin(walk, HOTSPOT_WORK(walk)->start, end, frame_size,
		   is_in_prologue ? PATH_TAKES_BRANCHES : 0);
	result = path_follow(walk, LONGEST_PATH_IN_METHOD);
	/* The jump of an inline cache's miss, unlike that of an entry barrier, follows no call. */
	if (result == PATH_JUMPS && PATH(walk)->link && PATH(walk)->link != pc &&
	    (is_in_prologue || is_late_jump(walk, PATH(walk)->pc)))
		result = (int)(PATH(walk)->result = PATH_LEAVES);
	if (result == PATH_STORES_RECORD || (result == PATH_LEAVES && PATH(walk)->link))
		describe_as_edge(walk);
	else if (result != PATH_LOADS_RECORD)
		return hotspot_leave(walk,
				     PATH(walk)->sp &&
					     try_frame(walk,
						       (is_in_prologue ? PATH(walk)->sp
								       : PATH(walk)->highest_sp) +
							       frame_size,
						       true));
	return hotspot_leave(walk, hotspot_is_return_address(walk, hotspot_take_path(walk)));
}

static ALWAYS_INLINE int follow_stub(struct walk *walk)
{
	path_begin(walk, HOTSPOT_WORK(walk)->start, HOTSPOT_WORK(walk)->end, 0,
		   PATH_TAKES_BRANCHES);
	return path_follow(walk, LONGEST_PATH_IN_STUB);
}

static long find_sender_move(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	uint32_t code =
		path_instruction(walk, frame_address(walk->at.frame) - 4 - 4 * (uint64_t)index);

	PATH(walk)->result = code == walk->value;
	return PATH(walk)->result || ends_straight_code(code);
}

/* An adapter makes room for the interpreter's arguments, and has a frame while patching a call. */
static ALWAYS_INLINE bool try_frameless(struct walk *walk, uint64_t pc, bool is_adapter)
{
	(void)pc;
	if (!is_adapter)
		return try_link(walk, walk->at.registers[NATIVE_SP]);
	if (follow_stub(walk) == PATH_LOADS_RECORD)
		return hotspot_is_return_address(walk, hotspot_take_path(walk));
	walk->value = sender_move(walk);
	env_loop(walk, LONGEST_ADAPTER, find_sender_move);
	return try_link(walk, walk->at.registers[NATIVE_SP]) &&
	       (!PATH(walk)->result || take_sender_sp(walk));
}

/* Native code calls some stubs. */
static ALWAYS_INLINE bool may_have_called_stub(struct walk *walk, uint64_t pc)
{
	return hotspot_is_return_address(walk, pc) || walk_follows_call(walk, pc) > 0;
}

/* For a stub too long to follow: whether x29 points to a record of the call that led to it. */
static ALWAYS_INLINE bool try_long_stub(struct walk *walk)
{
	uint64_t fp = walk->at.registers[NATIVE_FP], pc, callee;

	if (!is_just_above(fp, walk->at.registers[NATIVE_SP], LARGEST_STUB_FRAME))
		return false;
	pc = hotspot_take_caller(walk, fp + 16, true);
	callee = callee_before(walk, pc);
	return (callee >= HOTSPOT_WORK(walk)->start && callee < HOTSPOT_WORK(walk)->end) ||
	       (pc == path_sampled_link(walk) && !is_in_interpreter(walk, pc) &&
		hotspot_is_return_address(walk, pc));
}

static ALWAYS_INLINE int leave_interrupted_stub(struct walk *walk, uint64_t pc, uint64_t name,
						uint64_t frame_size)
{
	(void)pc;
	(void)name;
	(void)frame_size;
	return hotspot_leave(walk, follow_stub(walk) == PATH_UNFINISHED
					   ? try_long_stub(walk)
					   : may_have_called_stub(walk, hotspot_take_path(walk)));
}

static ALWAYS_INLINE int leave_calling_stub(struct walk *walk, uint64_t pc, uint64_t frame_size)
{
	uint64_t sp = walk->at.registers[NATIVE_SP];
	int result = follow_stub(walk);

	(void)pc;
	/* A safepoint stub returns to a poll, not to after a call. */
	pc = hotspot_take_path(walk);
	if (is_in_code_cache(walk, pc) || walk_follows_call(walk, pc) > 0)
		return hotspot_leave(walk, true);
	/* After a call that does not return, the path shows nothing. */
	if (frame_size && !walk_lacks_sp(walk))
		return hotspot_leave(walk, try_frame(walk, sp + frame_size, true));
	return hotspot_leave(walk, result == PATH_UNFINISHED && try_long_stub(walk));
}
