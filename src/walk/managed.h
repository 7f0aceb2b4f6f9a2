/*
 * What a runtime's step is built from. Part of walk/walker.h.
 *
 * walk/runtimes/NAME.h defines, for BPF and the host,
 *
 *   WALK_FUNCTION int NAME_step(struct walk *walk, uint64_t rule);
 *
 * It is called for each frame at an address that the runtime has claimed, with the packed rule that
 * the tables have for it. It may push frames, innermost first, and gives one of:
 *
 *   WALK_NATIVE    the walker now takes this frame by its rule, or by its frame pointer
 *   WALK_GOING     it has moved to the caller, or wants to be called again for the same frame
 *   WALK_DEFERRED  it has changed nothing, and user space should try
 *   an outcome     the walk ends with the frames that have been pushed
 *
 * It reads the stack with walk_read() and walk_peek(), and registers with walk_settle() and then
 * walk_register().
 */
#pragma once

#include "walk/registers.h"

/* The runtime's own struct, as its attach() filled it in. */
#define WALK_LAYOUT(walk, type) ((const struct type *)(walk)->layout)

/* Words that are zero when a walk begins, and that go with it if it is deferred. */
#define WALK_RUNTIME_STATE(walk, runtime) ((walk)->managed.state[runtime])

/* Reads `size` bytes, 8 at most, from a struct that has been copied to `walk->note`. */
static ALWAYS_INLINE uint64_t walk_field(const struct walk *walk, uint64_t offset, unsigned size)
{
	uint64_t word;

	OPAQUE(offset);
	word = load_word(&walk->note[offset % (RUNTIME_NOTE_BYTES / 2)]);
	return size < 8 ? word & ((UINT64_C(1) << 8 * size) - 1) : word;
}

/* Records words as frames, and leaves the walk where it stands. False if they do not fit. */
static ALWAYS_INLINE bool walk_append(struct walk *walk, const uint64_t *words, unsigned count)
{
	bool is_settled = walk->settled == walk->count;

	if (walk->count + count > WALK_MAX_FRAMES)
		return false;
	for (unsigned i = 0; i < count; i++) {
		uint64_t index = walk->count++ % WALK_MAX_FRAMES;

		walk->frames[index] = words[i];
		walk->trail[index] = 0;
	}
	if (is_settled)
		walk->settled = walk->count;
	return true;
}

/*
 * Pushes a managed frame of a constant `count` words, at most MANAGED_MAX_WORDS. The first has 56
 * bits. Names are remembered by these words, so code that takes other code's place must differ in
 * them. Gives WALK_GOING or OUTCOME_TOO_DEEP.
 */
static ALWAYS_INLINE int walk_push_managed(struct walk *walk, enum runtime_id runtime,
					   uint64_t *words, unsigned count)
{
	words[0] = frame_address(words[0]) | managed_header(runtime, count);
	return walk_append(walk, words, count) ? WALK_GOING : OUTCOME_TOO_DEEP;
}

/* Pushes a frame that says that some of the runtime's frames could not be captured. */
static ALWAYS_INLINE int walk_push_missing(struct walk *walk, enum runtime_id runtime)
{
	uint64_t word = managed_header(runtime, 1) | MANAGED_MISSING;

	return walk_append(walk, &word, 1) ? WALK_GOING : OUTCOME_TOO_DEEP;
}

/* Pushes the current frame as a native one, for a runtime that finds its caller itself. */
static ALWAYS_INLINE int walk_push_current(struct walk *walk)
{
	uint64_t word = walk->at.frame;

	return walk_append(walk, &word, 1) ? WALK_GOING : OUTCOME_TOO_DEEP;
}

/*
 * Moves to a caller, of whose registers only these are known; `fp` may be 0. To give it others, set
 * them in `walk->at` afterwards.
 */
WALK_FUNCTION int walk_move(struct walk *walk, uint64_t return_address, uint64_t sp, uint64_t fp)
{
	WALK_REQUIRE(walk);
	if (!walk_may_move_to(walk, sp))
		return OUTCOME_BAD_FRAME;
	walk->at.frame = return_address - 1;
	walk->at.registers[NATIVE_SP] = sp;
	walk->at.registers[NATIVE_FP] = fp;
	walk->at.known = 1U << NATIVE_SP | (fp ? 1U << NATIVE_FP : 0);
	walk->at.exact = walk->at.lacks_sp = false;
	walk->in_memory = 0;
	walk->settled = walk->count;
	return WALK_GOING;
}
