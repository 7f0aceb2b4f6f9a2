/*
 * The frames of a Lua stack, from a given one down to where C made a call. Under each frame's base
 * lie its function and a link: the caller's bytecode address, or a distance and a type.
 */
#pragma once

#include "walk/managed.h"
#include "walk/runtimes/luajit_layout.h"
#include "walk/runtimes/rounds.h"

enum luajit_link {
	LUAJIT_LINK_LUA,
	LUAJIT_LINK_C, /* In the low two bits, as is the one above. */
	LUAJIT_LINK_CONTINUATION,
	LUAJIT_LINK_VARARG,
};

enum {
	LUAJIT_CONTINUES_CALLBACK = 1,
	LUAJIT_ADDRESS_BITS = 47,
	LUAJIT_FIRST_VARIABLE = 0x8000, /* A trace's lower references are to constants. */
	LUAJIT_COMPUTED = 1,		/* In place of a slot that is not one of them. */
	LUAJIT_SCANNED_INSTRUCTIONS = 16,
};

/* What is required of the first frame, whose base is often a guess. */
enum luajit_demand {
	LUAJIT_ANY,
	LUAJIT_INSIDE,	  /* If it is a Lua function, the PC lies in it. */
	LUAJIT_FITTING,	  /* That, and any other function has the PC that its call left. */
	LUAJIT_NOT_LUA,	  /* It is a built-in or C function. */
	LUAJIT_LINK_ONLY, /* It is half made or half gone, and the PC is its link. */
};

enum luajit_progress {
	LUAJIT_BROKEN,
	LUAJIT_MORE,
	LUAJIT_REACHED_C,
	LUAJIT_FULL,
};

/* lua_State. */
struct luajit_thread {
	uint64_t next;
	uint8_t marked, type, unused, status;
	uint64_t globals, gray, base, top, stack_end, stack, upvalues, environment, c_frame;
};

/* GCfunc. */
struct luajit_function {
	uint64_t next;
	uint8_t marked, type, builtin;
	uint64_t environment, gray, bytecode;
};

/* GCtrace. */
struct luajit_trace {
	uint64_t next;
	uint8_t marked, type;
	uint16_t snapshot_count;
	uint64_t unused[2], instructions, counts, snapshots, entries, start_prototype, start_pc;
	uint32_t start_instruction, code_size;
	uint64_t code;
	uint32_t loop;
	uint16_t children, stack_bytes, number, link;
};

/* SnapShot. */
struct luajit_snapshot {
	uint32_t first_entry;
	uint16_t reference, code_offset;
	uint8_t slot_count, top_slot, entry_count, exit_count;
};

struct luajit_work {
	uint64_t word, first, count; /* For a read, and for a search. */
	uint64_t c_frame, dispatch, traces, native_pc;
	struct luajit_thread thread;

	uint64_t base, pc, slots[2]; /* Of the frame in hand: its function and link. */
	uint32_t demand, progress;
	uint64_t place, words[LUAJIT_FRAME_WORDS]; /* These wait for the caller, if [1] is set. */

	uint64_t function_address, prototype, stamp; /* What the next two were read for. */
	struct luajit_function function;
	struct luajit_identity identity;

	uint64_t trace_base; /* 0 unless a snapshot stands in for the slots from there on. */
	struct luajit_trace trace;
	struct luajit_snapshot snapshot;
	uint32_t code[LUAJIT_SCANNED_INSTRUCTIONS];
	uint32_t entries[256];
};

_Static_assert(sizeof(struct luajit_work) <= RUNTIME_NOTE_BYTES, "must fit");

#define LUAJIT(walk) WALK_LAYOUT(walk, luajit_layout)
#define LUAJIT_WORK(walk) ((struct luajit_work *)(walk)->note)
#define LUAJIT_READ(walk, address, field) \
	env_read_heap(walk, address, &LUAJIT_WORK(walk)->field, sizeof LUAJIT_WORK(walk)->field)

/* 0 if it cannot be read. */
static ALWAYS_INLINE uint64_t luajit_word(struct walk *walk, uint64_t address)
{
	return LUAJIT_READ(walk, address, word) ? LUAJIT_WORK(walk)->word : 0;
}

/* An aligned pair of words in the cache: a tag, and what is known by it. */
static ALWAYS_INLINE uint64_t *luajit_remembered(struct walk *walk, uint64_t tag)
{
	uint64_t index = luajit_mix(0, tag) >> 40;

	OPAQUE(index);
	return &walk->runtime_cache[index & (RUNTIME_CACHE_WORDS - 2)];
}

static ALWAYS_INLINE bool luajit_is_on_stack(const struct luajit_work *work, uint64_t base)
{
	/* A call may put its frame in the spare slots past the end, before it grows the stack. */
	return base % 8 == 0 && base > work->thread.stack + 16 &&
	       base <= work->thread.stack_end + 64;
}

/* A trace does not store the frames of the calls that it has inlined. Its snapshot has them. */
WALK_FUNCTION uint64_t luajit_slot(struct walk *walk, uint64_t address)
{
	struct luajit_work *work;
	uint64_t slot, index = 0, entry;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	slot = (address + 16 - work->trace_base) / 8;
	if (!work->trace_base || slot > 255 || slot == 1)
		return luajit_word(walk, address);
#pragma GCC unroll 8
	for (uint64_t step = 128; step; step /= 2) {
		uint64_t next = index + step;

		OPAQUE(next);
		if (next < work->snapshot.entry_count && work->entries[next % 256] >> 24 <= slot)
			index = next;
	}
	OPAQUE(index);
	entry = work->entries[index % 256];
	if (!work->snapshot.entry_count || entry >> 24 != slot)
		return slot ? 0 : luajit_word(walk, address);
	entry &= 0xffff;
	return entry < LUAJIT_FIRST_VARIABLE
		       ? luajit_word(walk, work->trace.instructions + 8 * entry + 8)
		       : LUAJIT_COMPUTED;
}

static long luajit_scan_for_header(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t start = work->pc - sizeof work->code * (index + 1);

	if (!walk_take_round(walk, RUNTIME_luajit) || !LUAJIT_READ(walk, start, code))
		return 1;
#pragma GCC unroll 16
	for (uint64_t i = LUAJIT_SCANNED_INSTRUCTIONS; i > 0; i--) {
		if ((work->code[i - 1] & 0xff) >= LUAJIT(walk)->first_header) {
			work->function.bytecode = start + 4 * (i - 1);
			return 1;
		}
	}
	return 0;
}

WALK_FUNCTION int luajit_read_prototype(struct walk *walk, uint64_t address)
{
	struct luajit_work *work;
	uint64_t size, tag, *remembered;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	work->prototype = 0;
	if (!LUAJIT_READ(walk, address, identity.prototype) ||
	    work->identity.prototype.type != LUAJIT_PROTOTYPE ||
	    !LUAJIT_READ(walk, work->identity.prototype.chunk, identity.chunk))
		return false;
	__builtin_memset(work->identity.tail, 0, sizeof work->identity.tail);
	size = luajit_tail_size(&work->identity.prototype);
	OPAQUE(size);
	if (!env_read_heap(walk, address + work->identity.prototype.size - size,
			   work->identity.tail, size & 0xff))
		return false;
	work->prototype = address;
	work->stamp = luajit_stamp(&work->identity);
	/* Its names have to be read before it is collected, or the process ends. */
	tag = (address ^ work->stamp << 32) + walk->salt;
	remembered = luajit_remembered(walk, tag);
	walk->is_urgent |= remembered[0] != tag;
	remembered[0] = tag;
	remembered[1] = 0;
	return true;
}

/* Reads the function of the frame in hand. */
static ALWAYS_INLINE bool luajit_read_function(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t address = work->slots[0] & ((UINT64_C(1) << LUAJIT_ADDRESS_BITS) - 1);

	if (address && address == work->function_address)
		return true;
	work->function_address = 0;
	/* Where closures vary, a trace is specialised to their prototype alone. */
	if (work->trace_base && address == LUAJIT_COMPUTED) {
		work->function = (struct luajit_function){ .type = LUAJIT_FUNCTION };
		env_loop(walk, 1024, luajit_scan_for_header);
		return true;
	}
	if (!LUAJIT_READ(walk, address, function))
		return false;
	work->function_address = address;
	return true;
}

/* Sets the place of the frame in hand, if it is as demanded. An error's dummy frame has none. */
static ALWAYS_INLINE bool luajit_find_place(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t position;

	work->place = 0;
	if (work->function.type != LUAJIT_FUNCTION)
		return work->function.type == LUAJIT_THREAD && work->demand != LUAJIT_FITTING;
	if (work->function.builtin) {
		work->place = work->function.builtin;
		return work->demand != LUAJIT_FITTING || work->pc == work->slots[1] ||
		       work->pc - work->function.bytecode <= 4;
	}
	if (work->demand == LUAJIT_NOT_LUA ||
	    (work->function.bytecode - sizeof(struct luajit_prototype) != work->prototype &&
	     !luajit_read_prototype(walk,
				    work->function.bytecode - sizeof(struct luajit_prototype))))
		return false;
	/* The PC is past the instruction that is running. */
	position = (work->pc - work->function.bytecode) / 4;
	if (position > work->identity.prototype.instruction_count) {
		work->place = luajit_place(work->prototype, LUAJIT_NO_POSITION);
		return work->demand == LUAJIT_ANY;
	}
	position -= position > 0;
	work->place = luajit_place(work->prototype,
				   position < LUAJIT_NO_POSITION ? position : LUAJIT_NO_POSITION);
	return true;
}

/* Moves from the frame in hand to its caller. */
static ALWAYS_INLINE enum luajit_progress luajit_follow_link(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);
	uint64_t link = work->slots[1];

	if (link % 4 == LUAJIT_LINK_LUA) {
		if (!LUAJIT_READ(walk, link - 4, code[0]))
			return LUAJIT_BROKEN;
		work->base -= 16 + UINT64_C(8) * (work->code[0] >> 8 & 0xff);
		work->pc = link;
		work->demand = LUAJIT_INSIDE;
		return LUAJIT_MORE;
	}
	if (link < 16 || link / 8 * 8 > work->base - work->thread.stack - 16)
		return LUAJIT_BROKEN;
	work->progress = link % 4 == LUAJIT_LINK_C ? LUAJIT_REACHED_C : LUAJIT_MORE;
	if (link % 8 == LUAJIT_LINK_CONTINUATION) {
		if (luajit_slot(walk, work->base - 32) == LUAJIT_CONTINUES_CALLBACK)
			work->progress = LUAJIT_REACHED_C;
		work->pc = luajit_slot(walk, work->base - 24);
		work->demand = LUAJIT_INSIDE;
	} else if (link % 8 != LUAJIT_LINK_VARARG) {
		work->demand = LUAJIT_NOT_LUA;
	}
	work->base -= work->slots[1] / 8 * 8;
	return work->progress;
}

/* Pushes the frame that was waiting for its caller, which is at `place`. */
static ALWAYS_INLINE bool luajit_push_waiting(struct walk *walk, uint64_t place)
{
	struct luajit_work *work = LUAJIT_WORK(walk);

	work->words[2] = place >> LUAJIT_POSITION_BITS ? place : 0;
	if (work->words[2])
		work->words[0] |= work->stamp << LUAJIT_STAMP_BITS;
	return !work->words[1] || walk_push_managed(walk, RUNTIME_luajit, work->words,
						    LUAJIT_FRAME_WORDS) == WALK_GOING;
}

static ALWAYS_INLINE enum luajit_progress luajit_take_frame(struct walk *walk)
{
	struct luajit_work *work = LUAJIT_WORK(walk);

	if (!walk_take_round(walk, RUNTIME_luajit) || !luajit_is_on_stack(work, work->base))
		return LUAJIT_BROKEN;
	if (work->demand == LUAJIT_LINK_ONLY) {
		work->slots[1] = work->pc;
		work->demand = LUAJIT_ANY;
		return luajit_follow_link(walk);
	}
	if (work->trace_base && work->base >= work->trace_base) {
		work->slots[0] = luajit_slot(walk, work->base - 16);
		work->slots[1] = luajit_slot(walk, work->base - 8);
	} else if (!LUAJIT_READ(walk, work->base - 16, slots)) {
		return LUAJIT_BROKEN;
	}
	if (!luajit_read_function(walk) || !luajit_find_place(walk))
		return LUAJIT_BROKEN;
	/* A vararg function has a second frame, under its arguments. */
	if (work->slots[1] % 8 != LUAJIT_LINK_VARARG) {
		if (!luajit_push_waiting(walk, work->place))
			return LUAJIT_FULL;
		work->words[0] = work->place >> LUAJIT_POSITION_BITS ? work->stamp : 0;
		work->words[1] = work->place;
	}
	return luajit_follow_link(walk);
}

static long luajit_take_frames(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;

	(void)index;
	LUAJIT_WORK(walk)->progress = luajit_take_frame(walk);
	return LUAJIT_WORK(walk)->progress != LUAJIT_MORE;
}

/*
 * Pushes the frames from `base` down to the call from C, and leaves the base of that caller in
 * hand. Unless every link holds, it pushes none and gives false. The walk must be settled.
 */
WALK_FUNCTION int luajit_try(struct walk *walk, uint64_t base, uint64_t pc, int demand)
{
	struct luajit_work *work;
	uint64_t count;

	WALK_REQUIRE(walk);
	work = LUAJIT_WORK(walk);
	if (!luajit_is_on_stack(work, base))
		return false;
	count = walk->count;
	work->base = base;
	work->pc = pc;
	work->demand = (uint32_t)demand;
	work->words[1] = 0;
	env_loop(walk, WALK_MAX_FRAMES, luajit_take_frames);
	if (work->progress == LUAJIT_REACHED_C && !luajit_push_waiting(walk, 0))
		work->progress = LUAJIT_FULL;
	if (work->progress == LUAJIT_REACHED_C || work->progress == LUAJIT_FULL)
		return true;
	walk->count = walk->settled = count;
	return false;
}
