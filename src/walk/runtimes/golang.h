/*
 * Go's frames are native, and have rows. This step only crosses from a thread's own stack to the
 * goroutine that it works for. A goroutine's stack can move meanwhile, so the way back is in the
 * runtime's structures, and not in any register.
 */
#pragma once

#include "walk/managed.h"
#include "walk/runtimes/golang_layout.h"

#define GOLANG(walk) WALK_LAYOUT(walk, golang_layout)

/* Whether the thread has gone on to another goroutine than the one that called morestack. */
#define GOLANG_HAS_MOVED_ON(walk) (WALK_RUNTIME_STATE(walk, RUNTIME_golang)[0])

static ALWAYS_INLINE bool golang_is_in(const struct walk *walk, enum golang_function function)
{
	return frame_address(walk->at.frame) - GOLANG(walk)->functions[function].start <
	       GOLANG(walk)->functions[function].size;
}

/* Whether the current frame is on the stack of the `g` whose address is at `slot` in `m`. */
static ALWAYS_INLINE bool golang_stands_on(struct walk *walk, uint64_t m, uint64_t slot)
{
	uint64_t sp = walk->at.registers[NATIVE_SP], g;

	if (walk_peek(walk, m + slot) != WALK_GOING)
		return false;
	g = walk->value;
	return g && walk_peek(walk, g + GOLANG_G_M) == WALK_GOING && walk->value == m &&
	       walk_peek(walk, g + GOLANG_G_STACK_BOTTOM) == WALK_GOING && walk->value <= sp &&
	       walk_peek(walk, g + GOLANG_G_STACK_TOP) == WALK_GOING && sp <= walk->value;
}

/* Whether `g` is one of this thread's. If so, `walk->value` is its `m`. */
static ALWAYS_INLINE bool golang_is_own(struct walk *walk, uint64_t g)
{
	uint64_t m;

	if (!g || walk_peek(walk, g + GOLANG_G_M) != WALK_GOING)
		return false;
	m = walk->value;
	if (!golang_stands_on(walk, m, 0) && !golang_stands_on(walk, m, GOLANG(walk)->m_curg))
		return false;
	walk->value = m;
	return true;
}

/* A C function may have saved the register, but few use it. So its last value is worth a try. */
static ALWAYS_INLINE int golang_guess_m(struct walk *walk)
{
	if (golang_is_own(walk, walk->at.registers[GOLANG_ARM64_G % NATIVE_REGISTERS]))
		return WALK_GOING;
	if (walk_peek(walk, walk->managed.thread_pointer + GOLANG(walk)->tls_g) == WALK_GOING &&
	    golang_is_own(walk, walk->value))
		return WALK_GOING;
	return OUTCOME_NO_REGISTER;
}

static ALWAYS_INLINE int golang_find_m(struct walk *walk)
{
	if (NATIVE_HAS_LINK)
		return golang_guess_m(walk);
	WALK_TRY(walk_peek(walk, walk->managed.thread_pointer + GOLANG(walk)->tls_g));
	return walk_peek(walk, walk->value + GOLANG_G_M);
}

/* Reads the thread's goroutine, or 0, into `walk->value`. */
static ALWAYS_INLINE int golang_find_goroutine(struct walk *walk)
{
	WALK_TRY(golang_find_m(walk));
	return walk_peek(walk, walk->value + GOLANG(walk)->m_curg);
}

/* Each caller saves its own caller's frame pointer, so this one is not needed. */
static ALWAYS_INLINE int golang_move(struct walk *walk, uint64_t return_address, uint64_t sp)
{
	WALK_TRY(walk_push_current(walk));
	return walk_move(walk, return_address, sp, 0);
}

/* `sp` is the current function's on the goroutine's stack. */
static ALWAYS_INLINE int golang_return(struct walk *walk, enum golang_function function,
				       uint64_t sp)
{
	uint64_t top = sp + GOLANG(walk)->functions[function].height;

	WALK_TRY(walk_read(walk, NATIVE_HAS_LINK ? sp : top));
	return golang_move(walk, walk->value, top + NATIVE_CALL_PUSHES);
}

static ALWAYS_INLINE int golang_leave_systemstack(struct walk *walk)
{
	WALK_TRY(golang_find_goroutine(walk));
	WALK_TRY(walk_peek(walk, walk->value + GOLANG_G_SAVED_SP));
	return golang_return(walk, GOLANG_SYSTEMSTACK, walk->value);
}

/* morestack's caller has no frame yet, so its own return address is in the link register. */
static ALWAYS_INLINE int golang_move_to_prologue(struct walk *walk, uint64_t goroutine, uint64_t sp)
{
	uint64_t return_address = walk->value, link;

	/* An exact frame is not checked again, and its top bits could pass for a managed one's. */
	if (return_address - 1 >= FRAME_EXACT)
		return OUTCOME_BAD_FRAME;
	WALK_TRY(walk_peek(walk, goroutine + GOLANG(walk)->g_saved_link));
	link = walk->value;
	WALK_TRY(golang_move(walk, return_address, sp));
	walk->at.registers[NATIVE_LINK] = link;
	walk->at.known |= 1U << NATIVE_LINK;
	walk->at.exact = true;
	return WALK_GOING;
}

static ALWAYS_INLINE int golang_leave_morestack(struct walk *walk)
{
	uint64_t goroutine, sp;

	if (GOLANG_HAS_MOVED_ON(walk))
		return OUTCOME_WHOLE;
	WALK_TRY(golang_find_goroutine(walk));
	goroutine = walk->value;
	/* It was preempted, and nothing will return to this frame. */
	if (!goroutine)
		return OUTCOME_WHOLE;
	WALK_TRY(walk_peek(walk, goroutine + GOLANG_G_SAVED_SP));
	sp = walk->value;
	WALK_TRY(walk_peek(walk, goroutine + GOLANG_G_SAVED_PC));
	/* gogo has begun to resume it. */
	if (!sp)
		return OUTCOME_NO_REGISTER;
	if (NATIVE_HAS_LINK)
		return golang_move_to_prologue(walk, goroutine, sp);
	return golang_move(walk, walk->value, sp);
}

static ALWAYS_INLINE int golang_leave_asmcgocall(struct walk *walk)
{
	uint64_t sp = walk->at.registers[NATIVE_SP], depth;

	if (walk_lacks_sp(walk))
		return OUTCOME_NO_REGISTER;
	WALK_TRY(walk_peek(walk, sp + GOLANG(walk)->cgo_depth));
	depth = walk->value;
	WALK_TRY(walk_peek(walk, sp + GOLANG(walk)->cgo_g));
	/* With no goroutine it stayed on one stack, and saved the stack pointer itself. */
	if (!walk->value)
		return golang_return(walk, GOLANG_ASMCGOCALL, depth);
	WALK_TRY(walk_peek(walk, walk->value + GOLANG_G_STACK_TOP));
	return golang_return(walk, GOLANG_ASMCGOCALL, walk->value - depth);
}

WALK_FUNCTION int golang_step(struct walk *walk, uint64_t rule)
{
	bool lacks_caller, may_be_stale;
	int status;

	WALK_REQUIRE(walk);
	if (golang_is_in(walk, GOLANG_EXECUTE)) {
		GOLANG_HAS_MOVED_ON(walk) = true;
		return WALK_NATIVE;
	}
	/* The rows tell whether the stack has been switched at this address. */
	lacks_caller =
		packed_kind(rule) == PACKED_GENERAL && walk->general.ra.kind == VALUE_UNKNOWN;
	/* On arm64 a leaf does not restore the frame pointer, but computes it as for one stack. */
	may_be_stale = packed_kind(rule) == PACKED_SIMPLE && rule & PACKED_FROM_FP &&
		       (!walk_is_exact(walk) ||
			(NATIVE_HAS_LINK && golang_is_in(walk, GOLANG_SYSTEMSTACK)));
	if (!lacks_caller && !may_be_stale)
		return WALK_NATIVE;
	if (golang_is_in(walk, GOLANG_SYSTEMSTACK))
		status = golang_leave_systemstack(walk);
	else if (golang_is_in(walk, GOLANG_MORESTACK))
		status = golang_leave_morestack(walk);
	else
		status = golang_leave_asmcgocall(walk);
	if (status != WALK_GOING && status != WALK_DEFERRED && status != OUTCOME_BAD_FRAME)
		walk_push_current(walk);
	return status;
}
