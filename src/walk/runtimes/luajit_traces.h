/* Finding the trace that holds an address, and the Lua frames that it stands for there. */
#pragma once

#include "walk/runtimes/luajit_frames.h"

enum {
	LUAJIT_MOST_SEARCHED_TRACES = 8192,
	LUAJIT_TRACE_COUNT_OFFSET = 12, /* From J->trace to J->sizetrace. */
#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
	LUAJIT_CODE_UNIT = 1, /* MCode, in which a snapshot counts its offset. */
#else
	LUAJIT_CODE_UNIT = 4,
#endif
};

/* A word of the VM's state, by its offset in the layout. In a deferred walk it is only a hint. */
WALK_FUNCTION uint64_t luajit_global(struct walk *walk, int offset)
{
	struct luajit_work *work;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	return env_read_metadata(walk, work->dispatch + (uint64_t)(int64_t)offset, &work->word, 8)
		       ? work->word
		       : 0;
}

/* Reads a trace, and gives whether it holds the native PC. */
static ALWAYS_INLINE bool luajit_try_trace(struct walk *walk, uint64_t number)
{
	struct luajit_work *work = LUAJIT_WORK(walk);

	return number && number <= UINT16_MAX &&
	       env_read_metadata(walk, work->traces + 8 * number, &work->word, 8) && work->word &&
	       env_read_metadata(walk, work->word, &work->trace, sizeof work->trace) &&
	       work->trace.type == LUAJIT_TRACE &&
	       work->native_pc - work->trace.code < work->trace.code_size;
}

WALK_FUNCTION int luajit_is_in_current_trace(struct walk *walk)
{
	WALK_REQUIRE(walk);
	LUAJIT_WORK(walk)->trace.stack_bytes = 0;
	LUAJIT_WORK(walk)->traces = luajit_global(walk, LUAJIT(walk)->traces);
	return luajit_try_trace(walk, (uint32_t)luajit_global(walk, LUAJIT(walk)->vm_state));
}

static long luajit_search_trace(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;

	if (!walk_take_round(walk, RUNTIME_luajit))
		return 1;
	if (!luajit_try_trace(walk, index))
		return 0;
	LUAJIT_WORK(walk)->first = index;
	return 1;
}

/* The VM's state names no trace while the collector runs, nor in a trace's first instructions. */
WALK_FUNCTION int luajit_is_in_other_trace(struct walk *walk)
{
	struct luajit_work *work;
	uint64_t tag, *remembered;
	uint32_t count;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	tag = work->native_pc / 16 ^ walk->salt;
	remembered = luajit_remembered(walk, tag);
	if (remembered[0] == tag && luajit_try_trace(walk, remembered[1]))
		return true;
	count = (uint32_t)luajit_global(
		walk, (int)((uint32_t)LUAJIT(walk)->traces + LUAJIT_TRACE_COUNT_OFFSET));
	work->first = 0;
	env_loop(walk, count < LUAJIT_MOST_SEARCHED_TRACES ? count : LUAJIT_MOST_SEARCHED_TRACES,
		 luajit_search_trace);
	remembered[0] = tag;
	remembered[1] = work->first;
	return work->first != 0;
}

static long luajit_bisect_snapshots(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t half = work->count / 2;

	(void)index;
	if (!half ||
	    !LUAJIT_READ(walk, work->trace.snapshots + (work->first + half) * sizeof work->snapshot,
			 snapshot))
		return 1;
	if (work->snapshot.code_offset <= (work->native_pc - work->trace.code) / LUAJIT_CODE_UNIT)
		work->first += half;
	work->count -= half;
	return 0;
}

/* Reads the last snapshot before the native PC. Gives its bytecode PC << 8 | its base, or 0. */
WALK_FUNCTION uint64_t luajit_read_snapshot(struct walk *walk)
{
	struct luajit_work *work;
	uint64_t entries, size;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	work->first = 0;
	work->count = work->trace.snapshot_count;
	env_loop(walk, 17, luajit_bisect_snapshots);
	if (work->count != 1 ||
	    !LUAJIT_READ(walk, work->trace.snapshots + work->first * sizeof work->snapshot,
			 snapshot))
		return 0;
	entries = work->trace.entries + UINT64_C(4) * work->snapshot.first_entry;
	size = UINT64_C(4) * work->snapshot.entry_count;
	return env_read_heap(walk, entries, work->entries, size) ? luajit_word(walk, entries + size)
								 : 0;
}

/* Whether the trace has only to free its stack, if it has any, and jump to another. */
static ALWAYS_INLINE bool luajit_is_in_tail(const struct luajit_work *work)
{
	uint64_t stack = work->trace.stack_bytes, size;

	if (NATIVE_HAS_LINK)
		size = stack ? 8 : 4;
	else
		size = 5 + (stack > INT8_MAX ? 7U : stack ? 4U : 0U);
	return work->trace.link && !work->trace.loop &&
	       work->trace.code + work->trace.code_size - work->native_pc <= size;
}

/* Pushes the frames of the trace that has been read, whose own begin at `base`. */
static ALWAYS_INLINE bool luajit_try_snapshot(struct walk *walk, uint64_t base)
{
	uint64_t top = luajit_read_snapshot(walk), pc = (top >> 8) + 4;
	bool is_done;

	if (!top)
		return false;
	/*
	 * A trace that goes on in another stores its frames, and then moves its base to the
	 * topmost. The snapshot would add them a second time.
	 */
	if (luajit_is_in_tail(LUAJIT_WORK(walk)))
		return luajit_try(walk, base, pc, LUAJIT_INSIDE);
	LUAJIT_WORK(walk)->trace_base = base;
	is_done = luajit_try(walk, base + 8 * (top & 0xff), pc, LUAJIT_INSIDE);
	LUAJIT_WORK(walk)->trace_base = 0;
	return is_done;
}
