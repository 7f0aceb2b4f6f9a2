/* All that a walk knows. It holds no pointers, so that it can be the value of a BPF map. */
#pragma once

#include "table/format.h"
#include "walk/outcome.h"

enum {
	WALK_MAX_FRAMES = 2048,
	WALK_WINDOW = 4096, /* No page is smaller, so a window is readable whole or not at all. */
	WALK_CACHE_SIZE = 2048,
	WALK_MAX_STACK_SWITCHES = 64,
};

/* What a step gives, besides an enum outcome. */
enum {
	WALK_GOING = OUTCOME_COUNT,
	WALK_DEFERRED, /* Only user space can take this step. The state is as it was before it. */
	WALK_UNDECIDED,
};

/*
 * A frame is an address inside the instruction that it is executing: a return address minus one,
 * or, with this flag, the PC at which it was interrupted.
 */
#define FRAME_EXACT (UINT64_C(1) << 56)

static ALWAYS_INLINE uint64_t frame_address(uint64_t frame)
{
	return frame & (FRAME_EXACT - 1);
}

/* Where a walk stands: enough to go on with it elsewhere. */
struct walk_position {
	uint64_t frame;
	uint64_t registers[NATIVE_REGISTERS];
	uint32_t known; /* A bit for each register. A frame pointer of zero is unknown too. */
	uint32_t exact; /* Whether `frame` may have FRAME_EXACT. */
};

struct cached_rule {
	uint64_t tag; /* The frame, xor the salt. */
	uint64_t rule;
};

struct walk {
	/* First, so that a sample's header can stand directly before them. Innermost first. */
	uint64_t frames[WALK_MAX_FRAMES];

	uint64_t count;
	uint64_t salt; /* Differs for each generation of each address space. */
	uint64_t window_start, window_end;
	uint64_t sources; /* Steps taken by each enum rule_source, 16 bits for each. */
	uint32_t status;
	uint32_t stack_switches;
	/*
	 * Only the stack and frame pointers are kept current. The other registers are as they were
	 * when `count` was `settled`, and walk_settle() catches up from the trail.
	 */
	struct walk_position at;
	uint64_t settled;
	uint32_t in_memory;	 /* Registers for which `at` holds an address, not the value. */
	uint32_t lacks_red_zone; /* The captured stack begins at the stack pointer. */

	struct region region; /* The last one searched. */
	uint64_t region_salt;
	uint32_t space; /* The environment's number for the address space. */
	uint64_t value; /* What the last read gave. */
	uint64_t code;	/* Likewise, of code. */

	/* A step by a general rule. */
	struct general_rule general;
	struct walk_position next;
	uint64_t cfa;

	/* For each frame, the low 40 bits of its CFA above the slots of its packed rule. */
	uint64_t trail[WALK_MAX_FRAMES];
	uint8_t window[WALK_WINDOW + 8] __attribute__((aligned(8))); /* By address % WALK_WINDOW. */
	struct cached_rule cache[WALK_CACHE_SIZE] __attribute__((aligned(16)));
};

/* Starts a walk from `walk->at`. The first `count` frames are left as they are. */
static ALWAYS_INLINE void walk_begin(struct walk *walk, uint64_t count, uint64_t salt)
{
	walk->count = walk->settled = count;
	walk->salt = salt;
	walk->window_start = walk->window_end = 0;
	walk->sources = 0;
	walk->status = WALK_GOING;
	walk->stack_switches = 0;
	walk->in_memory = 0;
}

static ALWAYS_INLINE void walk_position_of(const struct native_frame *frame,
					   struct walk_position *position)
{
	native_load_registers(frame, position->registers);
	position->frame = frame_address(frame->pc) | FRAME_EXACT;
	position->known = (uint32_t)((UINT64_C(1) << NATIVE_REGISTERS) - 1);
	position->exact = true;
}
