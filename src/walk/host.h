/* The walker, run in user space. */
#pragma once

#include "base/cleanup.h"
#include "table/table.h"
#include "walk/hardware.h"

/* For the stack pointer of a frame from a bridge on, or after a frame record on arm64. */
#define UNKNOWN_SP UINT64_MAX

/* The code at an address. */
struct walk_code {
	struct region region;
	const struct table *table; /* NULL for REGION_ANONYMOUS and REGION_NO_FILE. */
	uint64_t bias;
};

/* The process being walked. */
struct walk_target {
	bool (*find_code)(void *context, uint64_t address, struct walk_code *code);
	/* Gives how many of the bytes there were. */
	size_t (*read)(void *context, uint64_t address, void *into, size_t size);
	void *context;
	/*
	 * Rules are cached for as long as this stays the same. Use a hash, never 0: frames are
	 * xored in.
	 */
	uint64_t salt;
	bool lacks_red_zone;
	bool is_strict; /* Follows rules as written, even those that compilers leave stale. */
	/*
	 * If set, called with the stack and frame pointers of each frame, innermost first, and then
	 * of the frame that the walker refused to take, if there is one.
	 */
	void (*note_frame)(void *context, uint64_t frame, uint64_t sp, uint64_t fp);
	/* Like `read`, for instructions. If this is NULL, code without a rule ends the walk. */
	size_t (*read_code)(void *context, uint64_t address, void *into, size_t size);

	const struct hijacked_returns *hijacked; /* May be NULL. */
	/* To bridge what no rule can; may be NULL. Frames from there on are not noted. */
	const struct hardware_stacks *hardware;

	/* The rest are needed only if some region is claimed by a runtime. */
	const uint64_t *(*find_layout)(void *context, unsigned runtime);
	bool (*read_live)(void *context, uint64_t address, void *into, size_t size);
	bool is_stopped;			/* So the heap is still as it was. */
	const struct managed_position *managed; /* To go on from, or NULL. */
};

struct walk_result {
	enum outcome outcome;
	const uint64_t *frames; /* Good until the walker's next walk. */
	size_t count;
	uint64_t sources;		     /* As in struct walk. */
	uint32_t from_branches, from_shadow; /* Callers that only the hardware's stacks gave. */
	/* For walk/bridge.c, and good as long as `frames`. Each may be NULL. */
	const struct walk_position *stuck;
	const struct managed_position *managed;
};

struct walker;

MUST_CHECK struct error *walker_create(struct walker **walker);
void walker_destroy(struct walker *walker);
DEFINE_AUTO_PTR(walker)

/* Walks on from `start`. The `known` frames, at most WALK_MAX_FRAMES, come before its own. */
struct walk_result walker_walk(struct walker *walker, const struct walk_target *target,
			       const struct walk_position *start, const uint64_t *known,
			       size_t known_count);
