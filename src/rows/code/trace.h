/* Following the control flow from one instruction whose frame is known. */
#pragma once

#include "rows/code/derivation.h"

MUST_CHECK struct error *trace(struct derivation *derivation, uint64_t address,
			       const struct frame *frame, enum trace_basis basis);
