/*
 * V8's frames. All are on the thread's own stack, and linked by the frame pointer. Under the saved
 * one lies a small number for the type of frame, or else a context and then the function.
 *
 * Built-ins, the interpreter among them, are code in a file and become native frames. Many run
 * without a frame, on that of their caller.
 */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "walk/runtimes/v8_x86_64.h"
#else
#include "walk/runtimes/v8_arm64.h"
#endif

#define V8(walk) WALK_LAYOUT(walk, v8_layout)

enum {
	/* Below the frame pointer. */
	V8_MARKER_SLOT = 8,
	V8_FUNCTION_SLOT = 16,
	V8_BYTECODE_SLOT = 32,
	V8_OFFSET_SLOT = 40,

	V8_LONGEST_BYTECODE = 1 << 24,
	V8_LARGEST_FRAME = 8 << 20,
};

struct v8_state {
	/* The interpreter's registers at an interrupted handler, and the frame that they fit. */
	uint64_t fp, bytecode, offset;
	/* What was last read, which the next frame is likely to need. */
	uint64_t script, script_id, after_dispatch;
};

#define V8_STATE(walk) ((struct v8_state *)WALK_RUNTIME_STATE(walk, RUNTIME_v8))

enum v8_owner {
	V8_OWNER_STUB, /* Also a frame that is not complete. */
	V8_OWNER_BUILTIN,
	V8_OWNER_SCRIPT,
	V8_OWNER_UNKNOWN,
};

/*
 * Puts a function's identity in the words. An object that the collector is moving keeps all but its
 * first word.
 */
WALK_FUNCTION int v8_identify(struct walk *walk, uint64_t function)
{
	uint64_t field, shared, size, script, late = 0;
	struct v8_state *state;

	WALK_REQUIRE(walk);
	state = V8_STATE(walk);
	field = function - 1 + V8(walk)->function_shared;
	if (!env_read_heap(walk, field, &walk->code, 8)) {
		late = V8_IS_LATE;
		if (!env_read_metadata(walk, field, &walk->code, 8))
			return V8_OWNER_UNKNOWN;
	}
	shared = walk->code;
	/* No further than the last field that is needed: the object may end its mapping. */
	size = V8(walk)->shared_literal_id + 4U;
	OPAQUE(size);
	if (shared % 8 != 1 || size > V8_MOST_SHARED_BYTES ||
	    !env_read_metadata(walk, shared - 1, walk->note, size))
		return V8_OWNER_UNKNOWN;
	if (!(walk_field(walk, V8_SHARED_DATA, 1) & 1))
		return V8_OWNER_BUILTIN;
	script = walk_field(walk, V8(walk)->shared_script, 8);
	if (script != state->script) {
		if (!env_read_metadata(walk, script - 1 + V8_SCRIPT_ID, &walk->code, 8))
			return V8_OWNER_UNKNOWN;
		state->script = script;
		state->script_id = walk->code;
	}
	V8_WORK(walk)->words[0] = (shared & V8_ADDRESS_MASK) | late;
	V8_WORK(walk)->words[2] =
		(uint64_t)v8_fingerprint(state->script_id,
					 walk_field(walk, V8(walk)->shared_literal_id, 4))
		<< 32;
	return V8_OWNER_SCRIPT;
}

static ALWAYS_INLINE int v8_identify_frame(struct walk *walk, uint64_t sp, uint64_t fp)
{
	if (fp - sp < V8_FUNCTION_SLOT)
		return V8_OWNER_STUB;
	/* The window holds what lies above the first word read. */
	v8_stack_word(walk, fp - sp < V8_OFFSET_SLOT ? sp : fp - V8_OFFSET_SLOT);
	/* A marker is even, and the stack scanner's filler is odd but no pointer. */
	if (v8_stack_word(walk, fp - V8_MARKER_SLOT) % 8 != 1)
		return V8_OWNER_STUB;
	return v8_identify(walk, v8_stack_word(walk, fp - V8_FUNCTION_SLOT));
}

/* Pushes the function that has been identified, if any, as running compiled code at `pc`. */
WALK_FUNCTION int v8_push_compiled(struct walk *walk, uint64_t pc, int is_identified)
{
	struct v8_work *work;

	WALK_REQUIRE(walk);
	work = V8_WORK(walk);
	if (!env_read_metadata(walk, pc - 8, work->code, sizeof work->code))
		return walk_push_missing(walk, RUNTIME_v8);
	if (!is_identified)
		work->words[0] = work->words[2] = 0;
	work->words[0] |= (uint64_t)(is_identified ? V8_COMPILED : V8_EDGE) << V8_KIND_SHIFT |
			  (walk_is_exact(walk) ? V8_IS_INTERRUPTED : 0);
	work->words[1] = pc;
	work->words[2] |= v8_code_hash(work->code[0], work->code[1]);
	return walk_push_managed(walk, RUNTIME_v8, work->words, V8_FRAME_WORDS);
}

/* The same for one with no PC of its own. Only an interpreted frame has a number in that slot. */
WALK_FUNCTION int v8_push_interpreted(struct walk *walk, uint64_t sp, uint64_t fp)
{
	uint64_t bytecode = 0, offset = 0;
	const struct v8_state *state;

	WALK_REQUIRE(walk);
	state = V8_STATE(walk);
	if (fp - sp >= V8_OFFSET_SLOT) {
		offset = v8_stack_word(walk, fp - V8_OFFSET_SLOT);
		offset = (uint32_t)offset ? 0 : offset >> 32;
		bytecode = v8_stack_word(walk, fp - V8_BYTECODE_SLOT);
	}
	/* The slot is brought up to date only for a call. */
	if (offset && state->fp == fp && state->bytecode == bytecode &&
	    state->offset < V8_LONGEST_BYTECODE)
		offset = state->offset;
	V8_WORK(walk)->words[1] = bytecode;
	V8_WORK(walk)->words[2] |= offset;
	return walk_push_managed(walk, RUNTIME_v8, V8_WORK(walk)->words, V8_FRAME_WORDS);
}

WALK_FUNCTION int v8_push_stub(struct walk *walk, uint64_t marker)
{
	enum v8_frame_kind kind = V8_STUB;

	WALK_REQUIRE(walk);
	if (marker == V8(walk)->regexp_marker)
		kind = V8_REGEXP;
	else if (marker < 128 && V8(walk)->wasm_markers >> marker / 2 & 1)
		kind = V8_WASM;
	V8_WORK(walk)->words[0] = (uint64_t)kind << V8_KIND_SHIFT;
	return walk_push_managed(walk, RUNTIME_v8, V8_WORK(walk)->words, 1);
}

/* A deoptimisation makes frames that return to the start of a built-in, which has not run yet. */
WALK_FUNCTION int v8_push_builtin(struct walk *walk, uint64_t pc)
{
	WALK_REQUIRE(walk);
	return walk_is_exact(walk) || walk_follows_call(walk, pc) ? walk_push_current(walk)
								  : WALK_GOING;
}

/* On arm64, the entries from C++ save registers above their frame record. */
static ALWAYS_INLINE int v8_move(struct walk *walk, uint64_t pc, uint64_t sp, uint64_t fp)
{
	WALK_TRY(walk_move(walk, plain_address(pc), sp, fp));
	walk->at.lacks_sp = NATIVE_HAS_LINK;
	return WALK_GOING;
}

/* Leaves interrupted code that has no frame, for the caller that has been found. */
WALK_FUNCTION int v8_leave_frameless(struct walk *walk, uint64_t pc, int is_builtin)
{
	struct v8_state *state;
	bool is_identified;

	WALK_REQUIRE(walk);
	state = V8_STATE(walk);
	if (is_builtin) {
		v8_skip_unmade_frame(walk);
		state->fp = V8_WORK(walk)->fp;
		state->bytecode = walk->at.registers[V8_BYTECODE_REGISTER];
		state->offset = walk->at.registers[V8_OFFSET_REGISTER];
	}
	is_identified =
		!is_builtin && v8_has_function_in_register(walk, pc) &&
		v8_identify(walk, walk->at.registers[V8_FUNCTION_REGISTER]) == V8_OWNER_SCRIPT;
	WALK_TRY(is_builtin ? walk_push_current(walk) : v8_push_compiled(walk, pc, is_identified));
	return v8_move(walk, V8_WORK(walk)->pc, V8_WORK(walk)->sp, V8_WORK(walk)->fp);
}

static ALWAYS_INLINE int v8_push_in_builtin(struct walk *walk, uint64_t pc, uint64_t sp,
					    uint64_t fp, int owner)
{
	bool is_interpreter = owner != V8_OWNER_STUB && !walk_is_exact(walk) &&
			      (pc == V8_STATE(walk)->after_dispatch ||
			       (uint32_t)v8_code_word(walk, pc) == V8_AFTER_DISPATCH);

	if (is_interpreter)
		V8_STATE(walk)->after_dispatch = pc;
	else
		WALK_TRY(v8_push_builtin(walk, pc));
	if (owner == V8_OWNER_SCRIPT)
		return v8_push_interpreted(walk, sp, fp);
	return is_interpreter || owner == V8_OWNER_UNKNOWN ? walk_push_missing(walk, RUNTIME_v8)
							   : WALK_GOING;
}

static ALWAYS_INLINE int v8_push_in_compiled(struct walk *walk, uint64_t pc, uint64_t sp,
					     uint64_t fp, int owner)
{
	uint64_t marker;

	if (owner == V8_OWNER_SCRIPT)
		return v8_push_compiled(walk, pc, true);
	if (owner != V8_OWNER_STUB)
		return walk_push_missing(walk, RUNTIME_v8);
	marker = fp > sp ? v8_stack_word(walk, fp - V8_MARKER_SLOT) : 1;
	if (!marker)
		return walk_push_missing(walk, RUNTIME_v8);
	return marker & 1 ? v8_push_compiled(walk, pc, false) : v8_push_stub(walk, marker);
}

WALK_FUNCTION int v8_step(struct walk *walk, uint64_t rule)
{
	uint64_t pc, sp, fp;
	bool is_builtin;
	int owner;

	WALK_REQUIRE(walk);
	(void)rule;
	is_builtin = walk->region.index == REGION_FILE_CLAIM;
	pc = frame_address(walk->at.frame) + !walk_is_exact(walk);
	sp = walk->at.registers[NATIVE_SP];
	fp = walk->at.registers[NATIVE_FP];
	if (walk_is_exact(walk) && v8_try_edge(walk, pc, sp, is_builtin))
		return v8_leave_frameless(walk, pc, is_builtin);
	if (fp % 8 || fp - sp > V8_LARGEST_FRAME) {
		WALK_TRY(is_builtin ? v8_push_builtin(walk, pc)
				    : walk_push_missing(walk, RUNTIME_v8));
		return OUTCOME_NO_RULE;
	}
	owner = v8_identify_frame(walk, sp, fp);
	if (walk_is_exact(walk) && is_builtin && fp > sp &&
	    v8_try_frameless_builtin(walk, pc, sp, owner == V8_OWNER_SCRIPT))
		return v8_leave_frameless(walk, pc, true);
	WALK_TRY(is_builtin ? v8_push_in_builtin(walk, pc, sp, fp, owner)
			    : v8_push_in_compiled(walk, pc, sp, fp, owner));
	sp = fp + 16;
	WALK_TRY(walk_read(walk, fp));
	fp = walk->value;
	WALK_TRY(walk_read(walk, sp - 8));
	return v8_move(walk, walk->value, sp, fp);
}
