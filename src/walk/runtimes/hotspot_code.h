/* Finding the blob of HotSpot's code cache that holds an address. Part of hotspot.h. */
#pragma once

#include "walk/managed.h"
#include "walk/packed.h"
#include "walk/runtimes/hotspot_layout.h"
#include "walk/runtimes/rounds.h"

#define HOTSPOT(walk) WALK_LAYOUT(walk, hotspot_layout)

enum {
	FREE_SEGMENT = 0xff,
	MOST_SEGMENT_HOPS = 4096
};

/* In `walk->work`. The header of `blob` is in `walk->note`. */
struct hotspot_work {
	uint64_t blob;
	uint64_t map, segment; /* While the blob is looked for. */
	uint64_t start, end;   /* Of the blob whose frame is being stepped over. */
	uint64_t words[3];     /* That frame's. */
	uint64_t pc, sp, fp;   /* Its caller's. */
	uint8_t code[32];
};

#define HOTSPOT_WORK(walk) ((struct hotspot_work *)(walk)->work)

static ALWAYS_INLINE bool is_in_code_cache(const struct walk *walk, uint64_t address)
{
	return address >= HOTSPOT(walk)->code_start && address < HOTSPOT(walk)->code_end;
}

static ALWAYS_INLINE bool is_in_interpreter(const struct walk *walk, uint64_t address)
{
	return address >= HOTSPOT(walk)->interpreter_start &&
	       address < HOTSPOT(walk)->interpreter_end;
}

static ALWAYS_INLINE uint64_t blob_field(const struct walk *walk, unsigned offset, unsigned size)
{
	return walk_field(walk, HOTSPOT(walk)->block_size + offset, size);
}

static ALWAYS_INLINE uint64_t blob_address(const struct walk *walk, unsigned offset)
{
	return HOTSPOT(walk)->has_addresses
		       ? blob_field(walk, offset, 8)
		       : HOTSPOT_WORK(walk)->blob + blob_field(walk, offset, 4);
}

static ALWAYS_INLINE bool blob_is_method(const struct walk *walk)
{
	return blob_field(walk, HOTSPOT(walk)->header_size, 2) == HOTSPOT(walk)->nmethod_size;
}

/* Whether `pc` is where the VM sends a frame of this method to be deoptimised. */
static ALWAYS_INLINE bool blob_deoptimises_at(const struct walk *walk, uint64_t pc)
{
	return blob_is_method(walk) && (pc == blob_address(walk, HOTSPOT(walk)->deopt_handler) ||
					pc == blob_address(walk, HOTSPOT(walk)->deopt_mh_handler));
}

/* Copies the header of `blob`, and gives whether that is in use and holds `address`. */
WALK_FUNCTION int hotspot_load_blob(struct walk *walk, uint64_t blob, uint64_t address)
{
	WALK_REQUIRE(walk);
	HOTSPOT_WORK(walk)->blob = blob;
	/* A small stub can be the last thing before a page that has never been touched. */
	return (env_read_metadata(walk, blob - HOTSPOT(walk)->block_size, walk->note,
				  HOTSPOT_HEADER_BYTES) ||
		(env_read_metadata(walk, blob - HOTSPOT(walk)->block_size, walk->note,
				   HOTSPOT_STUB_HEADER_BYTES) &&
		 !blob_is_method(walk))) &&
	       walk_field(walk, HOTSPOT(walk)->block_used, 1) &&
	       address - blob < blob_field(walk, HOTSPOT(walk)->size, 4);
}

/* Each byte of the segment map says how far back to look for the start of its block. */
static long hop_back(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	struct hotspot_work *work = HOTSPOT_WORK(walk);

	(void)index;
	if (!walk_take_round(walk, RUNTIME_hotspot) ||
	    !env_read_metadata(walk, work->map + work->segment, work->code, 1) ||
	    work->code[0] > work->segment)
		work->code[0] = FREE_SEGMENT;
	if (!work->code[0] || work->code[0] == FREE_SEGMENT)
		return 1;
	work->segment -= work->code[0];
	return 0;
}

WALK_FUNCTION int hotspot_search_heaps(struct walk *walk, uint64_t address)
{
	struct hotspot_work *work;
	uint64_t start = 0;

	WALK_REQUIRE(walk);
	work = HOTSPOT_WORK(walk);
#pragma GCC unroll 4
	for (int i = 0; i < HOTSPOT_HEAPS; i++) {
		if (address >= HOTSPOT(walk)->heaps[i].start &&
		    address < HOTSPOT(walk)->heaps[i].end) {
			start = HOTSPOT(walk)->heaps[i].start;
			work->map = HOTSPOT(walk)->heaps[i].segment_map;
		}
	}
	if (!start)
		return false;
	work->segment = (address - start) >> HOTSPOT(walk)->segment_shift;
	env_loop(walk, MOST_SEGMENT_HOPS, hop_back);
	work->blob =
		start + (work->segment << HOTSPOT(walk)->segment_shift) + HOTSPOT(walk)->block_size;
	return !work->code[0];
}

/* Pairs of a return address, xor the salt, and the blob that held it when last seen. */
static ALWAYS_INLINE uint64_t *remembered_blob(struct walk *walk, uint64_t pc)
{
	uint64_t index = (pc ^ pc >> 11) * 2;

	OPAQUE(index);
	return &walk->runtime_cache[index & (RUNTIME_CACHE_WORDS - 2)];
}

/* Loads the blob that holds `pc`. Its header is always read afresh: code is freed and reused. */
static ALWAYS_INLINE bool find_blob(struct walk *walk, uint64_t pc)
{
	const uint64_t *remembered = remembered_blob(walk, pc);

	return (remembered[0] == (pc ^ walk->salt) && hotspot_load_blob(walk, remembered[1], pc)) ||
	       (hotspot_search_heaps(walk, pc) &&
		hotspot_load_blob(walk, HOTSPOT_WORK(walk)->blob, pc));
}

/* Whether the stub that thaws more of a virtual thread begins with these 8 bytes. */
static ALWAYS_INLINE bool begins_return_barrier(uint64_t code);

WALK_FUNCTION int hotspot_is_return_barrier(struct walk *walk, uint64_t pc)
{
	WALK_REQUIRE(walk);
	return env_read_metadata(walk, pc, &walk->code, 8) && begins_return_barrier(walk->code);
}

/* Whether Java code could return to `pc`. This may load another blob. */
WALK_FUNCTION int hotspot_is_return_address(struct walk *walk, uint64_t pc)
{
	WALK_REQUIRE(walk);
	if (!is_in_code_cache(walk, pc))
		return false;
	/* The interpreter pushes return addresses by hand. */
	if (is_in_interpreter(walk, pc) || remembered_blob(walk, pc)[0] == (pc ^ walk->salt) ||
	    walk_follows_call(walk, pc) > 0)
		return true;
	return find_blob(walk, pc) && (blob_is_method(walk) ? blob_deoptimises_at(walk, pc)
							    : hotspot_is_return_barrier(walk, pc));
}
