/* What the parts of V8's step share. Part of v8.h. */
#pragma once

#include "walk/runtimes/v8_layout.h"
#include "walk/walker.h"

/* In `walk->work`. */
struct v8_work {
	uint64_t words[V8_FRAME_WORDS];
	uint64_t pc, sp, fp; /* Of the caller of code that has no frame. */
	uint64_t code[2];
	uint64_t end, is_found; /* For searches of the code. */
};

#define V8_WORK(walk) ((struct v8_work *)(walk)->work)

/* 0 if it cannot be read. */
WALK_FUNCTION uint64_t v8_stack_word(struct walk *walk, uint64_t address)
{
	WALK_REQUIRE(walk);
	return walk_read(walk, address) == WALK_GOING ? walk->value : 0;
}

static ALWAYS_INLINE uint64_t v8_code_word(struct walk *walk, uint64_t address)
{
	return env_read_code(walk, address, &walk->code, 8) ? walk->code : 0;
}
