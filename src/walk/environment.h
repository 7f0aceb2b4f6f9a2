/*
 * What the walker needs from the place where it runs. The BPF program and walk/host.c each define
 * these, and table_page(), then include walk/walker.h.
 */
#pragma once

#include "walk/state.h"

#ifdef __bpf__
/*
 * The verifier checks a global function once, however many paths call it. In return it allows a
 * null argument, and only a number as the result. Weak, or clang would leave an argument unset
 * where it sees that the function has no use for it.
 */
#define WALK_FUNCTION __attribute__((noinline, weak))
#define WALK_REQUIRE(walk)                        \
	do {                                      \
		if (!(walk))                      \
			return OUTCOME_BAD_FRAME; \
	} while (0)
#else
#define WALK_FUNCTION static __attribute__((unused))
#define WALK_REQUIRE(walk) ((void)0)
#endif

/* The bits of a return address that are no signature. */
static ALWAYS_INLINE uint64_t env_address_mask(void);

/* The outcome when the stack cannot be read. */
static ALWAYS_INLINE int env_unreadable(struct walk *walk);

/* Copies the target's memory. Gives how many bytes there were: all, some or none. */
static ALWAYS_INLINE uint64_t env_read(struct walk *walk, uint64_t address, void *into,
				       uint64_t size);

/* Copies all of up to 8 bytes of code, or none. */
static ALWAYS_INLINE bool env_read_code(struct walk *walk, uint64_t address, void *into,
					uint64_t size);

/*
 * Works out a packed rule for the current frame from its instructions, into `walk->value`, and
 * gives a status. WALK_UNDECIDED leaves the frame to its frame pointer.
 */
static ALWAYS_INLINE int env_inspect_code(struct walk *walk, bool is_in_file);

/* The status for a frame whose frame pointer may be its caller's. */
static ALWAYS_INLINE int env_in_doubt(struct walk *walk);

/* Calls the step of `walk->runtime`, with its layout in place. */
static ALWAYS_INLINE int env_step_runtime(struct walk *walk, uint64_t rule);

/*
 * Copies all of some bytes that the program may change at any time, such as frames on the heap.
 * This fails once the program has run on, as it has in a deferred walk.
 */
static ALWAYS_INLINE bool env_read_heap(struct walk *walk, uint64_t address, void *into,
					uint64_t size);

/*
 * The same for bytes that stay as they are while a frame uses them. A deferred walk reads them
 * live.
 */
static ALWAYS_INLINE bool env_read_metadata(struct walk *walk, uint64_t address, void *into,
					    uint64_t size);

/*
 * Sends the first `size` bytes of `walk->note` to the runtime's take_note(), with this sample. That
 * is how a name outlives a short process. False if it could not.
 */
static ALWAYS_INLINE bool env_send_note(struct walk *walk, uint64_t size);

/* Sets `walk->region` to the one that holds `address`. */
static ALWAYS_INLINE bool env_find_region(struct walk *walk, uint64_t address);

/* The table of `walk->region`, or NULL if it is not there yet. */
static ALWAYS_INLINE const void *env_table(struct walk *walk);

/* Evaluates one of that table's expressions into `walk->value`, and gives a status. */
static ALWAYS_INLINE int env_evaluate(struct walk *walk, uint64_t number, bool with_cfa);

/* Calls `body` with 0, 1, 2... until it gives 1 or has run `limit` times. */
typedef long (*env_loop_body)(uint32_t index, struct walk **walk);
static ALWAYS_INLINE void env_loop(struct walk *walk, uint32_t limit, env_loop_body body);
