/* The ending of a counted noun. */
#pragma once

#include <stdint.h>

static inline const char *plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}
