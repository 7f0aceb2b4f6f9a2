/*
 * Whether interrupted V8 code has a frame on arm64, and where it returns if not. Part of v8.h.
 *
 * Code has none if it will make one, return or make a tail call before it calls anything or loads
 * its frame record. The link register then holds its return address.
 */
#pragma once

#include "walk/runtimes/arm64_path.h"
#include "walk/runtimes/v8_work.h"

enum {
	V8_FUNCTION_REGISTER = 1,
	V8_OFFSET_REGISTER = 19,
	V8_BYTECODE_REGISTER = 20,

	/* In instructions. */
	V8_LONGEST_PATH = 256,
	V8_LONGEST_EPILOGUE = 24,
	V8_FILLING_STEPS = 4, /* From setting x29 until the slots under it have been written. */
};

_Static_assert(sizeof(struct v8_work) <= sizeof(uint64_t[PATH_IN_WORK]), "must not overlap");

static ALWAYS_INLINE bool v8_sets_fp(uint32_t code)
{
	return (code & 0xffc003ff) == 0x910003fd; /* add x29, sp, #OFFSET */
}

/* V8 drops arguments by amounts that are in registers, so this leaves the stack pointer aside. */
static long v8_look_ahead(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct path *path = PATH(walk);
	uint64_t pc = path->pc;
	uint32_t code = path_instruction(walk, pc);

	(void)index;
	path->pc += 4;
	if (v8_sets_fp(code))
		path->result = PATH_STORES_RECORD;
	else if ((code & 0xfe407c1f) == 0xa840781d) /* ldp x29, x30 */
		path->result = PATH_LOADS_RECORD;
	else if ((code & 0xfffffc1f) == 0xd61f0000 && !is_switch(walk, pc, code)) /* br */
		path->result = PATH_LEAVES;
	else
		path->result = (uint64_t)path_branch(walk, path, pc, code);
	return path->result != PATH_UNFINISHED || !path->link;
}

static long v8_look_back(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	uint32_t code =
		path_instruction(walk, frame_address(walk->at.frame) - 4 - 4 * (uint64_t)index);

	V8_WORK(walk)->is_found = v8_sets_fp(code);
	return V8_WORK(walk)->is_found || ends_straight_code(code);
}

static ALWAYS_INLINE void v8_take_record(struct walk *walk, uint64_t fp)
{
	V8_WORK(walk)->fp = v8_stack_word(walk, fp);
	V8_WORK(walk)->pc = plain_address(v8_stack_word(walk, fp + 8));
	V8_WORK(walk)->sp = fp + 16;
}

/* Whether the instructions around `pc` show that the code has no frame, or an unfinished one. */
WALK_FUNCTION int v8_try_edge(struct walk *walk, uint64_t pc, uint64_t sp, int is_builtin)
{
	struct v8_work *work;

	WALK_REQUIRE(walk);
	(void)pc;
	work = V8_WORK(walk);
	path_begin(walk, 1, UINT64_MAX, 0, PATH_TAKES_BRANCHES);
	env_loop(walk, V8_FILLING_STEPS, v8_look_back);
	if (work->is_found) {
		v8_take_record(walk, walk->at.registers[NATIVE_FP]);
		return work->pc == path_sampled_link(walk);
	}
	env_loop(walk, is_builtin ? V8_LONGEST_PATH : V8_LONGEST_EPILOGUE, v8_look_ahead);
	work->is_found = PATH(walk)->result == PATH_STORES_RECORD;
	work->pc = path_sampled_link(walk);
	work->sp = sp;
	work->fp = walk->at.registers[NATIVE_FP];
	return (work->is_found || PATH(walk)->result == PATH_LEAVES) &&
	       walk_follows_call(walk, work->pc) > 0;
}

/* So it is in a prologue, which is what v8_try_edge() has found. */
static ALWAYS_INLINE bool v8_has_function_in_register(struct walk *walk, uint64_t pc)
{
	(void)pc;
	return V8_WORK(walk)->is_found;
}

/* Baseline code makes a bare frame record, and calls a built-in to put its function under that. */
static ALWAYS_INLINE void v8_skip_unmade_frame(struct walk *walk)
{
	const struct v8_work *work = V8_WORK(walk);

	if (work->fp == work->sp &&
	    packed_kind(walk_search(walk, work->pc - 1)) == PACKED_ANONYMOUS)
		v8_take_record(walk, work->fp);
}

/* v8_try_edge() has found all that can be. */
static ALWAYS_INLINE bool v8_try_frameless_builtin(struct walk *walk, uint64_t pc, uint64_t sp,
						   bool is_in_script_frame)
{
	(void)walk;
	(void)pc;
	(void)sp;
	(void)is_in_script_frame;
	return false;
}
