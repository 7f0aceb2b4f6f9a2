/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the program for tracepoints and perf events keeps for each CPU. */
#pragma once

#include <stdint.h>

struct occurrences {
	uint64_t period;  /* For each stack; 0 on a CPU that is not recorded. */
	uint64_t pending; /* The target's, since the last stack. */
};
