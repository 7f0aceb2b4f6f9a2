/* Reading a frame's stack and registers. Part of walk/walker.h. */
#pragma once

#include "walk/environment.h"

#define TRAIL_CFA_MASK ((UINT64_C(1) << 40) - 1)

#define WALK_TRY(call)                     \
	do {                               \
		int status_ = (call);      \
		if (status_ != WALK_GOING) \
			return status_;    \
	} while (0)

static ALWAYS_INLINE uint64_t load_word(const uint8_t *bytes)
{
	uint64_t word;

#ifdef __bpf__
	/* clang would copy byte by byte. Both architectures allow the unaligned load. */
	word = *(const uint64_t *)bytes;
#else
	__builtin_memcpy(&word, bytes, sizeof word);
#endif
	return word;
}

static ALWAYS_INLINE uint64_t window_word(const struct walk *walk, uint64_t address)
{
	return load_word(&walk->window[(address - walk->window_start) % WALK_WINDOW]);
}

static ALWAYS_INLINE bool window_holds(const struct walk *walk, uint64_t address)
{
	return address >= walk->window_start && address < walk->window_end &&
	       walk->window_end - address >= 8;
}

/* Reads one word into `walk->value`, and leaves the window where it is. */
WALK_FUNCTION int walk_peek(struct walk *walk, uint64_t address)
{
	WALK_REQUIRE(walk);
	if (window_holds(walk, address))
		walk->value = window_word(walk, address);
	else if (env_read(walk, address, &walk->value, 8) < 8)
		return env_unreadable(walk);
	return WALK_GOING;
}

/* Reads on either side of a large frame never share one. */
static ALWAYS_INLINE uint32_t *window_reach(struct walk *walk)
{
	return &walk->reaches[walk->window_start / WALK_GAP % WALK_REACHES];
}

static ALWAYS_INLINE uint64_t end_of_page(uint64_t end)
{
	return end + -end % WALK_WINDOW;
}

/*
 * Reads from `lowest` to at least `needed`: as far as the last walk that came this way had use for,
 * or else to the end of the page.
 */
static ALWAYS_INLINE void window_move_to(struct walk *walk, uint64_t lowest, uint64_t needed)
{
	uint64_t start = lowest & -(uint64_t)WALK_LINE, size;
	uint32_t more;

	walk->window_start = start;
	more = *window_reach(walk) - (uint32_t)needed;
	size = (more < 2 * WALK_WINDOW ? needed + more : end_of_page(needed)) - start;
	/* In whole lines, which never reach into another page. */
	size = ((size < WALK_WINDOW ? size : WALK_WINDOW) - 1) | (WALK_LINE - 1);
	OPAQUE(size);
	size = env_read(walk, start, walk->window, size % WALK_WINDOW + 1);
	walk->window_end = walk->window_start + size;
}

/*
 * Like walk_peek(), for a word that the next frames will follow: brings in the rest of its page
 * too.
 */
static ALWAYS_INLINE int walk_read(struct walk *walk, uint64_t address)
{
	if (!window_holds(walk, address)) {
		window_move_to(walk, address, address + 8);
		if (!window_holds(walk, address))
			return walk_peek(walk, address);
	}
	walk->value = window_word(walk, address);
	return WALK_GOING;
}

/* Without its signature. */
static ALWAYS_INLINE uint64_t plain_address(uint64_t return_address)
{
	return NATIVE_HAS_LINK ? return_address & env_address_mask() : return_address;
}

static ALWAYS_INLINE bool walk_lacks_sp(const struct walk *walk)
{
	return NATIVE_HAS_LINK && walk->at.lacks_sp;
}

static long settle_frame(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	uint64_t trail = walk->trail[(walk->settled + index) % WALK_MAX_FRAMES];
	uint64_t sp = walk->at.registers[NATIVE_SP];
	uint64_t cfa = sp - ((sp - (trail >> 24)) & TRAIL_CFA_MASK);

	/* Slot 0 is the frame pointer's. */
	for (unsigned i = 1; i < NATIVE_SAVE_SLOTS; i++) {
		unsigned number = native_slot_register(i);
		uint64_t slot = native_slot(trail, i);

		if (slot == SLOT_LOST) {
			walk->at.known &= ~(1U << number);
		} else if (slot) {
			walk->at.registers[number] = cfa - 8 - 8 * slot;
			walk->at.known |= 1U << number;
			walk->in_memory |= 1U << number;
		}
	}
	return 0;
}

/* Brings every register up to the current frame. Few walks need any but the two pointers. */
WALK_FUNCTION int walk_settle(struct walk *walk)
{
	WALK_REQUIRE(walk);
	if (walk->settled < walk->count) {
		env_loop(walk, (uint32_t)(walk->count - walk->settled), settle_frame);
		walk->settled = walk->count;
		walk->at.exact = false;
		walk->at.known &= ~(1U << NATIVE_FP);
		walk->at.known |= 1U << NATIVE_SP;
		if (NATIVE_HAS_LINK)
			walk->at.known &= ~(1U << NATIVE_LINK);
		if (walk->at.registers[NATIVE_FP])
			walk->at.known |= 1U << NATIVE_FP;
	}
	return WALK_GOING;
}

/* Reads a register of the settled frame into `walk->value`. */
WALK_FUNCTION int walk_register(struct walk *walk, uint64_t number)
{
	WALK_REQUIRE(walk);
	if (number >= NATIVE_REGISTERS || !(walk->at.known >> number & 1) ||
	    (number == NATIVE_SP && walk_lacks_sp(walk)))
		return OUTCOME_NO_REGISTER;
	OPAQUE(number);
	walk->value = walk->at.registers[number % NATIVE_REGISTERS];
	return walk->in_memory >> number & 1 ? walk_peek(walk, walk->value) : WALK_GOING;
}

/* Makes `walk->at` hold values only, so that the walk can go on without the frames behind it. */
WALK_FUNCTION int walk_detach(struct walk *walk)
{
	WALK_REQUIRE(walk);
	walk_settle(walk);
	/* With a link register, a packed rule never leaves a register in memory. */
	for (unsigned i = 1; i < NATIVE_SAVE_SLOTS && !NATIVE_HAS_LINK; i++) {
		unsigned number = native_slot_register(i);

		if (walk_register(walk, number) == WALK_GOING)
			walk->at.registers[number] = walk->value;
		else
			walk->at.known &= ~(1U << number);
	}
	walk->in_memory = 0;
	return WALK_GOING;
}

/* Whether the current frame was interrupted, and so is not waiting for a call to return. */
static ALWAYS_INLINE bool walk_is_exact(const struct walk *walk)
{
	return walk->at.exact && walk->settled == walk->count;
}

/* Records the current frame, which a rule from `source` has handled. */
static ALWAYS_INLINE void walk_push(struct walk *walk, uint64_t trail, unsigned source)
{
	uint64_t index = walk->count++ % WALK_MAX_FRAMES;

	walk->frames[index] = walk->at.frame;
	walk->trail[index] = trail;
	walk->sources += UINT64_C(1) << 16 * source;
}

/* Callers lie higher up, except across a switch of stacks. Only a loop makes many of those. */
static ALWAYS_INLINE bool walk_may_move_to(struct walk *walk, uint64_t sp)
{
	return sp > walk->at.registers[NATIVE_SP] ||
	       walk->stack_switches++ < WALK_MAX_STACK_SWITCHES;
}
