/*
 * CPython's frames. They are on the heap, in one chain for each thread. Each call of the evaluation
 * loop leaves a mark in its C frame, and the address of that says which native frame they belong
 * to.
 */
#pragma once

#include "walk/managed.h"
#include "walk/runtimes/cpython_layout.h"

#define CPYTHON(walk) WALK_LAYOUT(walk, cpython_layout)

enum {
	CPYTHON_MOST_THREADS = 4096,
	CPYTHON_OWNED_BY_C = 3, /* And above. */
	CPYTHON_LARGEST_C_FRAME = 8192,
};

_Static_assert(sizeof(struct cpython_note) <= RUNTIME_NOTE_BYTES, "must fit");

/* Where the walk stands in the thread's chains. */
struct cpython_cursor {
	uint64_t frame, cframe;
	uint64_t has_begun, has_failed;
};

struct cpython_work {
	uint64_t interpreter, thread; /* While the thread is looked for. */
	uint64_t frame, mark;	      /* While frames are pushed. */
	uint64_t takes_all;
	uint64_t status;
	uint64_t words[2];
};

#define CPYTHON_CURSOR(walk) ((struct cpython_cursor *)WALK_RUNTIME_STATE(walk, RUNTIME_cpython))
#define CPYTHON_WORK(walk) ((struct cpython_work *)(walk)->work)

static ALWAYS_INLINE uint64_t cpython_word(struct walk *walk, uint64_t address)
{
	return env_read_heap(walk, address, &walk->code, 8) ? walk->code : 0;
}

/* Starts the cursor from a thread state, if that is this thread's and is running something. */
WALK_FUNCTION int cpython_try_thread(struct walk *walk, uint64_t thread)
{
	struct cpython_cursor *cursor;

	WALK_REQUIRE(walk);
	cursor = CPYTHON_CURSOR(walk);
	/* A pthread_t is the thread pointer, in glibc and in musl. */
	if (cpython_word(walk, thread + CPYTHON(walk)->thread_id) != walk->managed.thread_pointer)
		return false;
	if (CPYTHON(walk)->thread_cframe)
		cursor->cframe = cpython_word(walk, thread + CPYTHON(walk)->thread_cframe);
	cursor->frame = cpython_word(walk, CPYTHON(walk)->thread_frame
						   ? thread + CPYTHON(walk)->thread_frame
						   : cursor->cframe + CPYTHON(walk)->cframe_frame);
	return cursor->frame != 0;
}

static long cpython_next_thread(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct cpython_work *work = CPYTHON_WORK(walk);

	if (work->thread) {
		work->thread = cpython_word(walk, work->thread + CPYTHON(walk)->thread_next);
	} else {
		work->interpreter = cpython_word(
			walk, index ? work->interpreter + CPYTHON(walk)->interpreter_next
				    : CPYTHON(walk)->interpreters);
		if (!work->interpreter)
			return 1;
		work->thread =
			cpython_word(walk, work->interpreter + CPYTHON(walk)->interpreter_threads);
	}
	work->status = work->thread && cpython_try_thread(walk, work->thread);
	return (long)work->status;
}

static ALWAYS_INLINE uint64_t *cpython_cached(struct walk *walk, uint64_t key)
{
	uint64_t index = (key * 0x9e3779b97f4a7c15 >> 40) * 2;

	OPAQUE(index);
	return &walk->runtime_cache[index & (RUNTIME_CACHE_WORDS - 2)];
}

/* Whether or not the thread holds the lock, its state is in its interpreter's list. */
WALK_FUNCTION int cpython_find_thread(struct walk *walk, int trusts_cache)
{
	uint64_t key, *cached;

	WALK_REQUIRE(walk);
	key = walk->managed.thread_pointer ^ walk->salt;
	cached = cpython_cached(walk, key);
	if (!walk->managed.thread_pointer)
		return false;
	if (trusts_cache && cached[0] == key && cpython_try_thread(walk, cached[1]))
		return true;
	CPYTHON_WORK(walk)->thread = CPYTHON_WORK(walk)->status = 0;
	env_loop(walk, CPYTHON_MOST_THREADS, cpython_next_thread);
	if (!CPYTHON_WORK(walk)->status)
		return false;
	cached[0] = key;
	cached[1] = CPYTHON_WORK(walk)->thread;
	return true;
}

/* An object can be the last thing in its mapping. */
static ALWAYS_INLINE bool cpython_copy(struct walk *walk, uint64_t address, void *into,
				       uint64_t size)
{
	uint64_t in_page = WALK_WINDOW - address % WALK_WINDOW;

	if (env_read_heap(walk, address, into, size))
		return true;
	OPAQUE(in_page);
	return in_page < size && env_read_heap(walk, address, into, in_page);
}

/* Sends the code object that is in `walk->note`, so that its name outlasts it and the process. */
WALK_FUNCTION int cpython_send_code(struct walk *walk, uint64_t code, uint64_t fingerprint)
{
	uint64_t name, file, lines, first_line, size;
	struct cpython_note *note;

	WALK_REQUIRE(walk);
	note = (struct cpython_note *)walk->note;
	name = walk_field(walk, CPYTHON(walk)->code_qualified_name, 8);
	file = walk_field(walk, CPYTHON(walk)->code_file, 8);
	lines = walk_field(walk, CPYTHON(walk)->code_lines, 8);
	first_line = walk_field(walk, CPYTHON(walk)->code_first_line, 4);
	note->code = code;
	note->fingerprint = fingerprint;
	note->first_line = first_line;
	note->lines_address = lines;
	/* A bytes object has its size and its hash, then the bytes. */
	size = cpython_word(walk, lines + CPYTHON(walk)->object_size) + CPYTHON(walk)->object_size +
	       16;
	OPAQUE(size);
	if (size > sizeof note->lines)
		size = sizeof note->lines;
	return cpython_copy(walk, name, note->name, sizeof note->name) &&
	       cpython_copy(walk, file, note->file, sizeof note->file) &&
	       env_read_heap(walk, lines, note->lines, size) &&
	       env_send_note(walk, __builtin_offsetof(struct cpython_note, lines) + size);
}

/* Pushes the frame that is in `walk->note`. Inline, since BPF calls nest only 8 deep. */
static ALWAYS_INLINE int cpython_push(struct walk *walk)
{
	const struct cpython_layout *layout;
	uint64_t code, instruction, copy, first, name, fingerprint, *sent;

	layout = CPYTHON(walk);
	code = walk_field(walk, layout->frame_code, 8) &
	       ~UINT64_C(7); /* From 3.14 on it is tagged. */
	instruction = walk_field(walk, layout->frame_instruction, 8);
	copy = layout->frame_copy ? walk_field(walk, layout->frame_copy, 4) : 0;
	if (!cpython_copy(walk, code, walk->note, CPYTHON_CODE_BYTES) ||
	    walk_field(walk, layout->object_size - 8U, 8) != layout->code_type)
		return walk_push_missing(walk, RUNTIME_cpython);
	/* Without the lock, each thread runs a copy of its own. 3.10 counts instructions instead.
	 */
	first = copy ? cpython_word(walk,
				    cpython_word(walk, code + layout->code_copies) + 8 + 8 * copy)
		     : code + layout->code_instructions;
	instruction =
		layout->scheme == CPYTHON_ONE_FRAME_EACH ? 2 * instruction : instruction - first;
	name = walk_field(walk, layout->code_name, 8);
	fingerprint = cpython_fingerprint(cpython_word(walk, name + layout->object_size + 8),
					  walk_field(walk, layout->code_qualified_name, 8),
					  walk_field(walk, layout->code_file, 8),
					  walk_field(walk, layout->code_lines, 8),
					  walk_field(walk, layout->code_first_line, 4));
	CPYTHON_WORK(walk)->words[0] = code;
	CPYTHON_WORK(walk)->words[1] = fingerprint << 32 | (uint32_t)instruction;
	sent = cpython_cached(walk, code);
	if ((sent[0] != (code ^ walk->salt) || sent[1] != fingerprint) &&
	    cpython_send_code(walk, code, fingerprint)) {
		sent[0] = code ^ walk->salt;
		sent[1] = fingerprint;
	}
	return walk_push_managed(walk, RUNTIME_cpython, CPYTHON_WORK(walk)->words, 2);
}

/* Takes one frame. It ends with WALK_NATIVE after the last of a call of the loop. */
static long cpython_next_frame(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct cpython_work *work = CPYTHON_WORK(walk);
	uint64_t frame = work->frame, mark, scheme = CPYTHON(walk)->scheme;
	bool is_last;

	(void)index;
	if (!cpython_copy(walk, frame, walk->note, CPYTHON_FRAME_BYTES))
		return 1;
	work->frame = walk_field(walk, CPYTHON(walk)->frame_previous, 8);
	mark = walk_field(walk, CPYTHON(walk)->frame_mark, 1);
	if (scheme == CPYTHON_ENTRY_FRAMES && mark >= CPYTHON_OWNED_BY_C) {
		work->mark = frame;
		work->status = WALK_NATIVE;
		return 1;
	}
	if (scheme == CPYTHON_ONE_FRAME_EACH)
		is_last = !work->takes_all || !work->frame;
	else
		is_last = scheme == CPYTHON_CFRAME_CHAINS && mark;
	work->status = (uint64_t)cpython_push(walk);
	if (work->status == WALK_GOING && is_last)
		work->status = WALK_NATIVE;
	return work->status != WALK_GOING;
}

/*
 * Pushes the frames of the next call of the loop, and gives WALK_NATIVE, unless that call's C frame
 * lies beyond `cfa`: then it gives WALK_UNDECIDED. A broken chain gives WALK_GOING.
 */
WALK_FUNCTION int cpython_take_call(struct walk *walk, uint64_t cfa)
{
	struct cpython_cursor *cursor;
	struct cpython_work *work;
	uint64_t count, settled, outer = 0;

	WALK_REQUIRE(walk);
	cursor = CPYTHON_CURSOR(walk);
	work = CPYTHON_WORK(walk);
	count = walk->count;
	settled = walk->settled;
	if (!cursor->frame)
		return WALK_UNDECIDED;
	*work = (struct cpython_work){ .frame = cursor->frame, .status = WALK_GOING };
	if (CPYTHON(walk)->scheme != CPYTHON_ENTRY_FRAMES) {
		if (cursor->cframe >= cfa)
			return WALK_UNDECIDED;
		outer = cpython_word(walk, cursor->cframe + CPYTHON(walk)->cframe_previous);
		/* 3.10 links a frame and its CFrame a few instructions apart. None may be left
		 * over. */
		work->takes_all = !cpython_word(walk, outer + CPYTHON(walk)->cframe_previous);
	}
	env_loop(walk, WALK_MAX_FRAMES, cpython_next_frame);
	if (work->status == WALK_NATIVE && work->mark >= cfa) {
		walk->count = count;
		walk->settled = settled;
		return WALK_UNDECIDED;
	}
	cursor->frame = work->frame;
	cursor->cframe = outer;
	return (int)work->status;
}

WALK_FUNCTION int cpython_step(struct walk *walk, uint64_t rule)
{
	struct cpython_cursor *cursor;
	uint64_t cfa;
	int status;
	bool is_first;

	WALK_REQUIRE(walk);
	cursor = CPYTHON_CURSOR(walk);
	cfa = walk->at.registers[rule & PACKED_FROM_FP ? NATIVE_FP : NATIVE_SP] +
	      (packed_kind(rule) <= PACKED_LOSES_FP ? rule >> 32 : CPYTHON_LARGEST_C_FRAME);
	is_first = !cursor->has_begun;
	cursor->has_begun = true;
	if (is_first)
		cursor->has_failed = !cpython_find_thread(walk, true);
	/* A deferred walk has the cursor, but no longer the heap. */
	status = cursor->has_failed ? WALK_GOING : cpython_take_call(walk, cfa);
	/* The thread may since have entered another interpreter, in which it has another state. */
	if (status == WALK_UNDECIDED && is_first && !walk_is_exact(walk) &&
	    cpython_find_thread(walk, false))
		status = cpython_take_call(walk, cfa);
	if (status == WALK_GOING) {
		cursor->has_failed = true;
		WALK_TRY(walk_push_missing(walk, RUNTIME_cpython));
	}
	return status == OUTCOME_TOO_DEEP ? status : WALK_NATIVE;
}
