/* All that a walk knows. It holds no pointers, so that it can be the value of a BPF map. */
#pragma once

#include "table/format.h"
#include "walk/outcome.h"
#include "walk/runtime_ids.h"

/* The kernel copies faster between whole cache lines. A captured stack can begin anywhere. */
#ifdef __bpf__
#define WALK_LINE 64
#else
#define WALK_LINE 1
#endif

enum {
	WALK_MAX_FRAMES = 4096, /* Words: a managed frame can take several. */
	WALK_WINDOW = 4096,	/* No page is smaller. */
	WALK_GAP = 2048,	/* It costs less to read again than to copy a frame of this size. */
	WALK_REACHES = 16,
	WALK_RUN = 40, /* Frames in one call of walk_advance(), which costs more than a frame. */
	WALK_CACHE_SIZE = 8192,
	WALK_ROW_SETS = 1024,
	WALK_ROW_WAYS = 3,
	WALK_ROW_BLOCK = 512, /* Bytes of code whose rows share a set. */
	WALK_MAX_STACK_SWITCHES = 64,
	WALK_PREFACE_WORDS = 48,
	MOST_HIJACKED = 64, /* The kernel's limit on nested uretprobes. */

	MAX_RUNTIMES = 7,
	MANAGED_MAX_WORDS = 8,
	RUNTIME_STATE_WORDS = 8,
	RUNTIME_LAYOUT_BYTES = 512,
	RUNTIME_CACHE_WORDS = 4096,
	RUNTIME_NOTE_BYTES = 4096,
};

/* What a step gives, besides an enum outcome. */
enum {
	WALK_GOING = OUTCOME_COUNT,
	WALK_DEFERRED, /* Only user space can take this step. The state is as it was before it. */
	WALK_UNDECIDED,
	WALK_NATIVE,  /* See walk/managed.h. */
	WALK_FOREIGN, /* The next step is for the program of `walk->runtime`. */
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

/* A managed frame's first word also holds its runtime, and how many words it has. */
#define FRAME_IS_MANAGED (UINT64_C(1) << 63)
#define MANAGED_MISSING FRAME_EXACT

static ALWAYS_INLINE uint64_t managed_header(unsigned runtime, unsigned words)
{
	return FRAME_IS_MANAGED | (uint64_t)runtime << 60 | (uint64_t)(words - 1) << 57;
}

static ALWAYS_INLINE unsigned managed_runtime(uint64_t frame)
{
	return frame >> 60 & 7;
}

static ALWAYS_INLINE unsigned managed_words(uint64_t frame)
{
	return (frame >> 57 & 7) + 1;
}

/* How far the runtimes have come in a walk. */
struct managed_position {
	uint64_t thread_pointer;      /* 0 if unknown. */
	uint64_t done_frame, done_sp; /* The frame for which a step last gave WALK_NATIVE. */
	uint64_t state[MAX_RUNTIMES][RUNTIME_STATE_WORDS];
};

/* Where a walk stands: enough to go on with it elsewhere. */
struct walk_position {
	uint64_t frame;
	uint64_t registers[NATIVE_REGISTERS];
	uint32_t known; /* A bit for each register. A frame pointer of zero is unknown too. */
	uint16_t exact; /* Whether `frame` may have FRAME_EXACT. */
	/*
	 * On arm64 a frame record can lie anywhere in its frame, so after a step by the frame
	 * pointer the stack pointer is only a lower bound.
	 */
	uint16_t lacks_sp;
};

/* The return addresses that the kernel has taken off the stack; see walk/uretprobes.h. */
struct hijacked_returns {
	uint64_t count, trampoline;
	struct hijacked_return {
		uint64_t sp, address; /* As they will be after the return. */
	} returns[MOST_HIJACKED];
};

struct cached_rule {
	uint64_t tag; /* The frame, xor the salt. */
	uint64_t rule;
};

/* The newest first. */
struct cached_rows {
	uint64_t starts[WALK_ROW_WAYS]; /* Plus the salt. */
	uint64_t rules[WALK_ROW_WAYS];
	uint32_t sizes[WALK_ROW_WAYS];
};

_Static_assert(sizeof(struct cached_rows) == 64, "must fill a cache line");

/* What every walk touches is kept together, since each line and page of it is a cache miss. */
struct walk {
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
	uint32_t runtime;
	uint32_t has_managed; /* Whether `managed` belongs to this walk. */
	uint64_t is_urgent;   /* A step has met names that user space should read at once. */

	/* How far it was worth reading from each stretch of stack, as the low half of an address.
	 */
	uint32_t reaches[WALK_REACHES];

	struct region region; /* The last one searched. */
	uint64_t region_salt;
	struct rule_extent extent; /* Of the rule that was found there. */
	uint32_t space;		   /* The environment's number for the address space. */
	uint32_t is_strict;	   /* As in struct walk_target. */
	uint64_t value;		   /* What the last read gave. */
	uint64_t code;		   /* Likewise, of code. */
	struct hijacked_returns hijacked;

	uint8_t window[WALK_WINDOW + 8]
		__attribute__((aligned(WALK_LINE))); /* From `window_start`. */
	/* The environment's, such as a header to send with the frames. */
	uint64_t preface[WALK_PREFACE_WORDS];
	uint64_t frames[WALK_MAX_FRAMES]; /* Innermost first. */
	/* For each frame, the low 40 bits of its CFA above the slots of its packed rule. */
	uint64_t trail[WALK_MAX_FRAMES];
	/* In pairs, the newer first. The host's malloc() would not align them. */
	struct cached_rule cache[WALK_CACHE_SIZE] __attribute__((aligned(WALK_LINE)));
	struct cached_rows rows[WALK_ROW_SETS];

	/* A step by a general rule. */
	struct general_rule general;
	struct walk_position next;
	uint64_t cfa;

	struct managed_position managed;
	uint64_t layout_tag;
	uint64_t layout[RUNTIME_LAYOUT_BYTES / 8];
	/* A step's own, but good for one call only. `note` is also what env_send_note() sends. */
	uint64_t work[64];
	uint64_t note_preface[4];
	uint8_t note[RUNTIME_NOTE_BYTES] __attribute__((aligned(8)));
	/* Lasts between walks. All runtimes and processes share it: tag entries with the salt. */
	uint64_t runtime_cache[RUNTIME_CACHE_WORDS];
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
	walk->hijacked.count = 0;
	walk->has_managed = false;
	walk->is_urgent = false;
}

static ALWAYS_INLINE void walk_position_of(const struct native_frame *frame,
					   struct walk_position *position)
{
	native_load_registers(frame, position->registers);
	position->frame = frame_address(frame->pc) | FRAME_EXACT;
	position->known = (uint32_t)((UINT64_C(1) << NATIVE_REGISTERS) - 1);
	position->exact = true;
	position->lacks_sp = false;
}
