/* How much of the code with CFI new SFrame covers, as `generate` and `attach` say it. */
#pragma once

#include <inttypes.h>

#include "cli/cli.h"

static inline void tell_cfi_coverage(uint64_t covered, uint64_t all)
{
	uint64_t share;

	if (!all)
		return;
	/* Rounded down, so that 100% means all. */
	share = covered * 100000 / all;
	cli_detail("covers %" PRIu64 " of %" PRIu64 " bytes of code with CFI (%" PRIu64
		   ".%03" PRIu64 "%%)",
		   covered, all, share / 1000, share % 1000);
}
