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

/* Reads the thread's goroutine, or 0, into `walk->value`. */
static ALWAYS_INLINE int golang_find_goroutine(struct walk *walk)
{
	WALK_TRY(walk_peek(walk, walk->managed.thread_pointer + GOLANG(walk)->tls_g));
	WALK_TRY(walk_peek(walk, walk->value + GOLANG_G_M));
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
	sp += GOLANG(walk)->functions[function].height;
	WALK_TRY(walk_read(walk, sp));
	return golang_move(walk, walk->value, sp + 8);
}

static ALWAYS_INLINE int golang_leave_systemstack(struct walk *walk)
{
	WALK_TRY(golang_find_goroutine(walk));
	WALK_TRY(walk_peek(walk, walk->value + GOLANG_G_SAVED_SP));
	return golang_return(walk, GOLANG_SYSTEMSTACK, walk->value);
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
	return golang_move(walk, walk->value, sp);
}

static ALWAYS_INLINE int golang_leave_asmcgocall(struct walk *walk)
{
	uint64_t slot = walk->at.registers[NATIVE_SP] + GOLANG(walk)->cgo_g, depth;

	WALK_TRY(walk_peek(walk, slot - 8));
	depth = walk->value;
	WALK_TRY(walk_peek(walk, slot));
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
	may_be_stale =
		packed_kind(rule) == PACKED_SIMPLE && rule & PACKED_FROM_FP && !walk_is_exact(walk);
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
