/*
 * How much of the reader's time one process's runtime may take. Each call is bounded, but a hostile
 * process can make every frame a new and slow one, and so keep all other processes waiting.
 */
#pragma once

#include <stdbool.h>

#include "base/clock.h"
#include "base/numbers.h"

#define ALLOWANCE_MOST_DEBT (10 * SECOND)

/* All zero has spent nothing. */
struct allowance {
	uint64_t repaid_at;
};

static inline bool allowance_is_spent(const struct allowance *allowance, uint64_t now)
{
	return allowance->repaid_at > now + ALLOWANCE_MOST_DEBT;
}

/* Work that began at `start` is repaid after twice its time, which leaves half for the others. */
static inline void allowance_charge(struct allowance *allowance, uint64_t start, uint64_t cpu_time)
{
	allowance->repaid_at = MAX(allowance->repaid_at, start) + 2 * cpu_time;
}
