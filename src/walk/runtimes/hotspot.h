/*
 * HotSpot's frames. All are on the thread's own stack, so a deferred walk can take them.
 *
 * Interpreted frames are linked by the frame pointer. A compiled frame has a fixed size, with the
 * caller's frame pointer under its return address, and uses that register as it likes. Stubs follow
 * no one convention.
 *
 * Each architecture's header finds the caller where that takes reading instructions.
 */
#pragma once

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "walk/runtimes/hotspot_x86_64.h"
#else
#include "walk/runtimes/hotspot_arm64.h"
#endif

WALK_FUNCTION uint64_t hotspot_identify(struct walk *walk, uint64_t method)
{
	uint64_t body, size, holder, name_index;

	WALK_REQUIRE(walk);
	body = metadata_word(walk, method + HOTSPOT(walk)->method_body);
	/* No further than the last field that is needed: the object may end its mapping. */
	size = HOTSPOT(walk)->body_name + 2U;
	if (size < HOTSPOT(walk)->body_pool + 8U)
		size = HOTSPOT(walk)->body_pool + 8U;
	OPAQUE(size);
	if (size > HOTSPOT_MOST_BODY_BYTES || !env_read_metadata(walk, body, walk->note, size))
		return 0;
	name_index = walk_field(walk, HOTSPOT(walk)->body_name, 2);
	holder = metadata_word(walk, walk_field(walk, HOTSPOT(walk)->body_pool, 8) +
					     HOTSPOT(walk)->pool_holder);
	return hotspot_fingerprint(metadata_word(walk, holder + HOTSPOT(walk)->class_name),
				   name_index);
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
	sender = is_frame ? sender_sp(walk, fp) : 0;
	is_frame = method && is_just_above(sender, fp, MOST_ARGUMENT_BYTES) &&
		   is_in_code_cache(walk, hotspot_take_caller(walk, fp + 16, true));
	if (walk_is_exact(walk) && (!is_frame || !is_running_frame(walk, sp, fp, is_calling))) {
		describe_frame(walk, HOTSPOT_INTERPRETER, 0, 0);
		return hotspot_leave(walk, try_between_methods(walk, sp, fp));
	}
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
	running = is_calling ? 0 : register_or_zero(walk, BYTECODE_REGISTER);
	if (bytecode && running - bytecode + LONGEST_BYTECODE < 2 * LONGEST_BYTECODE)
		bytecode = running;
	describe_frame(walk, HOTSPOT_INTERPRETED, method, bytecode);
	HOTSPOT_WORK(walk)->words[2] = hotspot_identify(walk, method);
	return hotspot_leave(walk, true);
}

static ALWAYS_INLINE int hotspot_step_compiled(struct walk *walk, uint64_t pc, uint64_t frame_size)
{
	uint64_t sp, blob, id;
	bool is_in_prologue, is_in_stub;

	sp = walk->at.registers[NATIVE_SP];
	blob = HOTSPOT_WORK(walk)->blob;
	id = blob_field(walk, HOTSPOT(walk)->compile_id, 4) << 32;
	is_in_stub = pc - blob >= blob_field(walk, HOTSPOT(walk)->stubs, 4);
	is_in_prologue = (int64_t)(pc - blob_address(walk, HOTSPOT(walk)->code)) <
			 (int16_t)blob_field(walk, HOTSPOT(walk)->frame_complete, 2);
	if (!walk_is_exact(walk) && blob_deoptimises_at(walk, pc))
		pc = hotspot_stack_word(walk, sp + blob_field(walk, HOTSPOT(walk)->original_pc, 4));
	describe_frame(walk, is_in_prologue ? HOTSPOT_COMPILED_EDGE : HOTSPOT_COMPILED, blob,
		       id | (uint32_t)(pc - blob + walk_is_exact(walk)));
	return leave_compiled(walk, pc, frame_size, is_in_prologue, is_in_stub);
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
	uint64_t fp, name;
	bool is_adapter = false;

	fp = walk->at.registers[NATIVE_FP];
	name = blob_field(walk, HOTSPOT(walk)->name, 8);
	describe_frame(walk, HOTSPOT_STUB, HOTSPOT_WORK(walk)->blob, name);
	if (walk_is_exact(walk)) {
		if (is_frameless(walk, name, &is_adapter))
			return hotspot_leave(walk, try_frameless(walk, pc, is_adapter));
		return leave_interrupted_stub(walk, pc, name, frame_size);
	}
	/* The rest of a virtual thread's frames are still on the heap. Its carrier's are linked. */
	if (IS_AMONG_JAVA(walk) && hotspot_is_return_barrier(walk, pc)) {
		WALK_TRY(walk_push_missing(walk, RUNTIME_hotspot));
		if (!try_frame(walk, fp + 16, true))
			return OUTCOME_NO_RULE;
		return walk_move(walk, HOTSPOT_WORK(walk)->pc, fp + 16, HOTSPOT_WORK(walk)->fp);
	}
	return leave_calling_stub(walk, pc, frame_size);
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
