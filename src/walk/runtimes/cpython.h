/*
 * CPython's frames. They are on the heap, in one chain for each thread. Each call of the evaluation
 * loop leaves a mark in its C frame, and the address of that says which native frame they belong
 * to.
 */
#pragma once

#include "walk/general.h"
#include "walk/managed.h"
#include "walk/runtimes/cpython_layout.h"
#include "walk/runtimes/rounds.h"

#define CPYTHON(walk) WALK_LAYOUT(walk, cpython_layout)

enum {
	CPYTHON_MOST_THREADS = 4096,
	CPYTHON_OWNED_BY_C = 3,	    /* And above. */
	CPYTHON_MOST_SEARCHES = 16, /* For a thread's states in other interpreters, in one walk. */
	CPYTHON_LARGEST_C_FRAME = 8192,
	CPYTHON_LARGEST_PTHREAD = 4096,
};

/* In a frame of 3.10. */
enum {
	CPYTHON_FRAME_TRACER = 72,
	CPYTHON_FRAME_STACK_DEPTH = 80, /* -1 while a call of the loop has the frame's stack. */
	CPYTHON_FRAME_GENERATOR = 88,
	CPYTHON_FRAME_STATE = 108,
	CPYTHON_EXECUTING = 0,
	CPYTHON_UNWINDING = 2,
};

_Static_assert(sizeof(struct cpython_note) <= RUNTIME_NOTE_BYTES, "must fit");

/* Where the walk stands in the thread's chains. */
struct cpython_cursor {
	uint64_t frame;
	uint64_t mark; /* Of the call that runs `frame`, or 0 if that is not known yet. */
	/* If not 0, the chain is lost: the next mark is so far below its CFA. */
	uint64_t mark_depth;
	uint64_t searches;
	uint64_t has_begun, has_failed;
};

struct cpython_work {
	uint64_t interpreter, thread, to_skip, oldest; /* While the thread is looked for. */
	uint64_t frame, end, mark;		       /* While frames are pushed. */
	uint64_t takes_all;
	uint64_t status;
	uint64_t words[2];
	struct cpython_traits traits;
	struct cpython_cursor saved;
};

#define CPYTHON_CURSOR(walk) ((struct cpython_cursor *)WALK_RUNTIME_STATE(walk, RUNTIME_cpython))
#define CPYTHON_WORK(walk) ((struct cpython_work *)(walk)->work)

static ALWAYS_INLINE uint64_t cpython_word(struct walk *walk, uint64_t address)
{
	return env_read_heap(walk, address, &walk->code, 8) ? walk->code : 0;
}

/* Whether the call was interrupted before it had filled in its CFrame. */
static ALWAYS_INLINE bool cpython_is_entering(const struct walk *walk)
{
	return walk_is_exact(walk) &&
	       frame_address(walk->at.frame) - CPYTHON(walk)->loop < CPYTHON(walk)->prologue_size;
}

/* In glibc and in musl, a pthread_t is the thread pointer. On arm64 its struct ends there. */
static ALWAYS_INLINE bool cpython_is_own_id(const struct walk *walk, uint64_t id)
{
	if (NATIVE_HAS_LINK)
		return id && walk->managed.thread_pointer - id < CPYTHON_LARGEST_PTHREAD;
	return id == walk->managed.thread_pointer;
}

/* Starts the cursor from a thread state, if that is this thread's and is running something. */
WALK_FUNCTION int cpython_try_thread(struct walk *walk, uint64_t thread)
{
	struct cpython_cursor *cursor;

	WALK_REQUIRE(walk);
	cursor = CPYTHON_CURSOR(walk);
	if (!cpython_is_own_id(walk, cpython_word(walk, thread + CPYTHON(walk)->thread_id)))
		return false;
	cursor->mark = CPYTHON(walk)->thread_cframe
			       ? cpython_word(walk, thread + CPYTHON(walk)->thread_cframe)
			       : 0;
	cursor->frame = cpython_word(walk, CPYTHON(walk)->thread_frame
						   ? thread + CPYTHON(walk)->thread_frame
						   : cursor->mark + CPYTHON(walk)->cframe_frame);
	/* In the loop's prologue, the frame may not have been stored yet. */
	if (CPYTHON(walk)->thread_cframe && cpython_is_entering(walk))
		return true;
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
	if (NATIVE_HAS_LINK && work->thread)
		work->oldest = work->thread;
	work->status = work->thread && cpython_try_thread(walk, work->thread) && !work->to_skip--;
	return (long)work->status;
}

static ALWAYS_INLINE uint64_t *cpython_cached(struct walk *walk, uint64_t key)
{
	uint64_t index = (key * 0x9e3779b97f4a7c15 >> 40) * 2;

	OPAQUE(index);
	return &walk->runtime_cache[index & (RUNTIME_CACHE_WORDS - 2)];
}

/* Whether or not the thread holds the lock, it has a state in each interpreter that it is in. */
WALK_FUNCTION int cpython_search(struct walk *walk, uint64_t to_skip)
{
	WALK_REQUIRE(walk);
	CPYTHON_WORK(walk)->thread = CPYTHON_WORK(walk)->status = 0;
	CPYTHON_WORK(walk)->to_skip = to_skip;
	env_loop(walk, CPYTHON_MOST_THREADS, cpython_next_thread);
	return CPYTHON_WORK(walk)->status != 0;
}

/* Keeps what the last search found, for the thread's next sample. */
static ALWAYS_INLINE void cpython_remember_thread(struct walk *walk)
{
	uint64_t *cached = cpython_cached(walk, walk->managed.thread_pointer ^ walk->salt);

	cached[0] = walk->managed.thread_pointer ^ walk->salt;
	cached[1] = CPYTHON_WORK(walk)->thread;
}

/*
 * On arm64 the kernel learns the first thread's pointer only when it next switches away from it.
 * That thread's state is the oldest, which the search that failed saw last. Were it another's, none
 * of its marks would lie in this stack.
 */
static ALWAYS_INLINE bool cpython_assume_first_thread(struct walk *walk)
{
	uint64_t oldest = CPYTHON_WORK(walk)->oldest;
	uint64_t id = oldest ? cpython_word(walk, oldest + CPYTHON(walk)->thread_id) : 0;

	/* The first stack lies above all else. */
	if (!id || walk->at.registers[NATIVE_SP] < id)
		return false;
	walk->managed.thread_pointer = id;
	return cpython_search(walk, 0);
}

static ALWAYS_INLINE bool cpython_find_thread(struct walk *walk)
{
	uint64_t key = walk->managed.thread_pointer ^ walk->salt;
	const uint64_t *cached = cpython_cached(walk, key);

	if (!NATIVE_HAS_LINK && !walk->managed.thread_pointer)
		return false;
	if (cached[0] == key && cpython_try_thread(walk, cached[1]))
		return true;
	CPYTHON_WORK(walk)->oldest = 0;
	if (!cpython_search(walk, 0))
		return NATIVE_HAS_LINK && cpython_assume_first_thread(walk);
	cpython_remember_thread(walk);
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

/* Of the code object that is in `walk->note`. */
static ALWAYS_INLINE uint32_t cpython_take_fingerprint(struct walk *walk)
{
	const struct cpython_layout *layout = CPYTHON(walk);
	struct cpython_traits *traits = &CPYTHON_WORK(walk)->traits;

	traits->name = walk_field(walk, layout->code_qualified_name, 8);
	traits->file = walk_field(walk, layout->code_file, 8);
	traits->lines = walk_field(walk, layout->code_lines, 8);
	traits->first_line = walk_field(walk, layout->code_first_line, 4);
	traits->serial = walk_field(walk, layout->code_serial, 4);
	traits->name_hash = cpython_word(walk, walk_field(walk, layout->code_name, 8) +
						       layout->object_size + 8);
	traits->file_ending = 0;
	if (layout->scheme != CPYTHON_ENTRY_FRAMES)
		traits->file_ending = cpython_word(
			walk, traits->file + layout->string_size - 8 +
				      cpython_word(walk, traits->file + layout->object_size));
	return cpython_fingerprint(traits);
}

/* Pushes the frame that is in `walk->note`. Inline, since BPF calls nest only 8 deep. */
static ALWAYS_INLINE int cpython_push(struct walk *walk)
{
	const struct cpython_layout *layout;
	uint64_t code, instruction, copy, first, fingerprint, *sent;

	layout = CPYTHON(walk);
	code = walk_field(walk, layout->frame_code, 8) &
	       ~UINT64_C(7); /* From 3.14 on it is tagged. */
	instruction = walk_field(walk, layout->frame_instruction, 8);
	copy = layout->frame_copy ? walk_field(walk, layout->frame_copy, 4) : 0;
	if (!cpython_copy(walk, code, walk->note, CPYTHON_CODE_BYTES) ||
	    walk_field(walk, layout->object_size - 8U, 8) != layout->code_type)
		return walk_push_missing(walk, RUNTIME_cpython);
	/* Without the lock, each thread runs its own copy. 3.10 counts instructions instead. */
	first = copy ? cpython_word(walk,
				    cpython_word(walk, code + layout->code_copies) + 8 + 8 * copy)
		     : code + layout->code_instructions;
	instruction =
		layout->scheme == CPYTHON_ONE_FRAME_EACH ? 2 * instruction : instruction - first;
	fingerprint = cpython_take_fingerprint(walk);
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

/* In 3.10, throw() links the generators that it passes through, though no call runs them. */
static ALWAYS_INLINE bool cpython_is_thrown_through(const struct walk *walk)
{
	return !walk_is_exact(walk) && walk_field(walk, CPYTHON_FRAME_GENERATOR, 8) &&
	       walk_field(walk, CPYTHON_FRAME_STACK_DEPTH, 4) != UINT32_MAX &&
	       !walk_field(walk, CPYTHON_FRAME_TRACER, 8);
}

/* Takes one frame. It ends with WALK_NATIVE after the last of a call of the loop. */
static long cpython_next_frame(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct cpython_work *work = CPYTHON_WORK(walk);
	uint64_t frame = work->frame, scheme = CPYTHON(walk)->scheme;
	bool is_last;

	(void)index;
	if (!walk_take_round(walk, RUNTIME_cpython) ||
	    !cpython_copy(walk, frame, walk->note, CPYTHON_FRAME_BYTES))
		return 1;
	work->frame = walk_field(walk, CPYTHON(walk)->frame_previous, 8);
	if (scheme == CPYTHON_ENTRY_FRAMES &&
	    walk_field(walk, CPYTHON(walk)->frame_owner, 1) >= CPYTHON_OWNED_BY_C) {
		work->mark = frame;
		work->status = WALK_NATIVE;
		return 1;
	}
	if (scheme == CPYTHON_ONE_FRAME_EACH)
		is_last = !work->frame || !(work->takes_all || cpython_is_thrown_through(walk));
	else
		is_last = scheme == CPYTHON_CFRAME_CHAINS && work->frame == work->end;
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
	uint64_t sp, count, settled, outer = 0;

	WALK_REQUIRE(walk);
	cursor = CPYTHON_CURSOR(walk);
	work = CPYTHON_WORK(walk);
	count = walk->count;
	settled = walk->settled;
	sp = walk->at.registers[NATIVE_SP];
	if (cursor->mark >= cfa)
		return WALK_UNDECIDED;
	/* A greenlet's chain ends early too, but no mark of its lies in an outer call's frame. */
	if (!cursor->frame)
		return cursor->mark >= sp && !walk_is_exact(walk) ? WALK_GOING : WALK_UNDECIDED;
	work->frame = cursor->frame;
	work->mark = cursor->mark;
	work->status = WALK_GOING;
	if (CPYTHON(walk)->scheme != CPYTHON_ENTRY_FRAMES)
		outer = cpython_word(walk, cursor->mark + CPYTHON(walk)->cframe_previous);
	/* A frame's `is_entry` will not do: throw() links generators in which that is still set. */
	if (CPYTHON(walk)->scheme == CPYTHON_CFRAME_CHAINS)
		work->end = cpython_word(walk, outer + CPYTHON(walk)->cframe_frame);
	/* An extension can link frames of its own. None may be left over. */
	if (CPYTHON(walk)->scheme == CPYTHON_ONE_FRAME_EACH)
		work->takes_all = !cpython_word(walk, outer + CPYTHON(walk)->cframe_previous);
	env_loop(walk, WALK_MAX_FRAMES, cpython_next_frame);
	/* A frame can be linked before its link to its caller is set, and lead to a stale mark. */
	if (work->status == WALK_NATIVE && work->mark < sp)
		work->status = WALK_GOING;
	if (work->status == WALK_GOING || work->mark >= cfa) {
		walk->count = count;
		walk->settled = settled;
		cursor->mark = work->mark;
		return work->status == WALK_GOING ? WALK_GOING : WALK_UNDECIDED;
	}
	cursor->frame = work->frame;
	cursor->mark = outer;
	return (int)work->status;
}

/*
 * 3.10 links and unlinks a frame some instructions apart from its CFrame. A frame on top that is
 * not running is that of the interrupted call, which is just beginning or ending.
 */
static ALWAYS_INLINE void cpython_skip_idle_frame(struct walk *walk)
{
	struct cpython_cursor *cursor = CPYTHON_CURSOR(walk);
	uint64_t state = cpython_word(walk, cursor->frame + CPYTHON_FRAME_STATE) & 0xff;

	if (state != CPYTHON_EXECUTING && state != CPYTHON_UNWINDING)
		cursor->frame = cpython_word(walk, cursor->frame + CPYTHON(walk)->frame_previous);
}

/* Sets the cursor for the innermost call. Gives whether that can have frames. */
static ALWAYS_INLINE bool cpython_begin(struct walk *walk, uint64_t cfa)
{
	struct cpython_cursor *cursor = CPYTHON_CURSOR(walk);
	bool is_entering = cpython_is_entering(walk);

	cursor->has_begun = true;
	cursor->has_failed = !cpython_find_thread(walk);
	if (cursor->has_failed)
		return true;
	/* A CFrame is linked before it is filled in. Every call has its own in the same place. */
	if (is_entering && cursor->mark < cfa)
		cursor->mark_depth = cfa - cursor->mark;
	if (CPYTHON(walk)->scheme == CPYTHON_ONE_FRAME_EACH && walk_is_exact(walk) &&
	    (is_entering || cursor->mark >= cfa))
		cpython_skip_idle_frame(walk);
	return !is_entering;
}

static ALWAYS_INLINE void cpython_rejoin(struct walk *walk, uint64_t cfa)
{
	struct cpython_cursor *cursor = CPYTHON_CURSOR(walk);

	cursor->mark = cfa - cursor->mark_depth;
	cursor->mark_depth = 0;
	if (!CPYTHON(walk)->thread_frame)
		cursor->frame = cpython_word(walk, cursor->mark + CPYTHON(walk)->cframe_frame);
	cursor->has_failed = !cursor->frame;
}

/*
 * Takes the call from whichever of the thread's states has its mark in this native frame. If none
 * has, it gives `status`.
 */
static ALWAYS_INLINE int cpython_take_elsewhere(struct walk *walk, uint64_t cfa, int status,
						bool is_first)
{
	struct cpython_cursor *cursor = CPYTHON_CURSOR(walk), *saved = &CPYTHON_WORK(walk)->saved;
	uint64_t interpreter = cpython_word(walk, CPYTHON(walk)->interpreters);
	/* A call that is under way has frames. The remembered state may be a dead thread's. */
	bool is_suspect = is_first && !walk_is_exact(walk);

	if (!interpreter)
		return WALK_GOING;
	if (!is_suspect && !cpython_word(walk, interpreter + CPYTHON(walk)->interpreter_next))
		return status;
	*saved = *cursor;
	for (uint64_t to_skip = 0; to_skip < CPYTHON_MOST_SEARCHES; to_skip++) {
		int taken;

		if (cursor->searches++ >= CPYTHON_MOST_SEARCHES || !cpython_search(walk, to_skip))
			break;
		taken = cpython_take_call(walk, cfa);
		if (taken == WALK_UNDECIDED || taken == WALK_GOING)
			continue;
		if (is_first)
			cpython_remember_thread(walk);
		return taken;
	}
	cursor->frame = saved->frame;
	cursor->mark = saved->mark;
	return status;
}

static ALWAYS_INLINE uint64_t cpython_cfa(struct walk *walk, uint64_t rule)
{
	uint64_t sp = walk->at.registers[NATIVE_SP];

	if (packed_kind(rule) <= PACKED_SLOW && walk_lacks_sp(walk) && !(rule & PACKED_FROM_FP))
		return walk->at.registers[NATIVE_FP] + native_lowest_depth(rule);
	if (packed_kind(rule) <= PACKED_SLOW)
		return (rule & PACKED_FROM_FP ? walk->at.registers[NATIVE_FP] : sp) + (rule >> 32);
	if (packed_kind(rule) == PACKED_PLT)
		return sp;
	if (packed_kind(rule) == PACKED_GENERAL && walk_settle(walk) == WALK_GOING &&
	    general_find_cfa(walk) == WALK_GOING)
		return walk->cfa;
	return sp + CPYTHON_LARGEST_C_FRAME;
}

WALK_FUNCTION int cpython_step(struct walk *walk, uint64_t rule)
{
	struct cpython_cursor *cursor;
	uint64_t cfa;
	int status;
	bool is_first;

	WALK_REQUIRE(walk);
	cursor = CPYTHON_CURSOR(walk);
	cfa = cpython_cfa(walk, rule);
	is_first = !cursor->has_begun;
	if (is_first) {
		if (!cpython_begin(walk, cfa))
			return WALK_NATIVE;
	} else if (cursor->mark_depth) {
		cpython_rejoin(walk, cfa);
	}
	/* A deferred walk has the cursor, but no longer the heap. */
	status = cursor->has_failed ? WALK_GOING : cpython_take_call(walk, cfa);
	if (!cursor->has_failed && (status == WALK_UNDECIDED || status == WALK_GOING))
		status = cpython_take_elsewhere(walk, cfa, status, is_first);
	if (status == WALK_GOING) {
		cursor->has_failed = true;
		WALK_TRY(walk_push_missing(walk, RUNTIME_cpython));
	}
	return status == OUTCOME_TOO_DEEP ? status : WALK_NATIVE;
}
