/* cmocka, with assertions on errors and warnings. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#include "base/numbers.h"
#include "base/reader.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

#define BYTES(...)                                         \
	((struct bytes){ (const uint8_t[]){ __VA_ARGS__ }, \
			 sizeof((const uint8_t[]){ __VA_ARGS__ }) })

/* cmocka 1.1 does not declare that a failure never returns. */
#define require(condition)                          \
	do {                                        \
		if (!(condition)) {                 \
			fail_msg("%s", #condition); \
			__builtin_trap();           \
		}                                   \
	} while (0)

#define assert_succeeds(call)                            \
	do {                                             \
		struct error *error_ = (call);           \
		if (error_) {                            \
			fail_msg("%s", error_->message); \
			__builtin_trap();                \
		}                                        \
	} while (0)

#define assert_contains(text, part)                                  \
	do {                                                         \
		if (!strstr(text, part))                             \
			fail_msg("\"%s\" lacks \"%s\"", text, part); \
	} while (0)

#define assert_fails_with(call, part)                   \
	do {                                            \
		struct error *error_ = (call);          \
		require(error_);                        \
		assert_contains(error_->message, part); \
		error_destroy(error_);                  \
	} while (0)

/* The context of a `struct warnings` that reports to hear(). */
struct heard {
	unsigned count;
	char last[512];
};

static inline void hear(void *context, const char *message)
{
	struct heard *heard = context;

	heard->count++;
	snprintf(heard->last, sizeof heard->last, "%s", message);
}

/* The same sequence on every run. */
static inline uint32_t next_random(uint64_t *seed)
{
	*seed = *seed * 6364136223846793005U + 1442695040888963407U;
	return (uint32_t)(*seed >> 33);
}
