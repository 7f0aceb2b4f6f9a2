/* Making rows of the blocks that a trace has found. */
#pragma once

#include "rows/code/derivation.h"

/*
 * Adds the rows of the trace in hand, which began at `start`, and marks its code as done.
 * `has_dispatcher` says that it met an indirect jump, within a frame, that it could not follow.
 */
MUST_CHECK struct error *trace_add_rows(struct derivation *derivation, enum trace_basis basis,
					uint64_t start, bool relies_on_fp, bool has_dispatcher);
