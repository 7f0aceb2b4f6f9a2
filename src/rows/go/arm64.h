/*
 * Rows for Go on arm64. A function keeps its return address at the bottom of its frame, where the
 * stack pointer is, and its caller's frame pointer in the word below that.
 */
#pragma once

#include "rows/go/frame.h"

enum {
	GO_ARM64_G = 28,
	GO_ARM64_FP = 29,
	GO_ARM64_LINK = 30,
	GO_ARM64_SP = 31,
};

MUST_CHECK struct error *go_add_arm64_rows(const struct go_frame *frame, struct row_set *rows);

/* For assembly, whose frames need not be as the table says. */
MUST_CHECK struct error *go_add_arm64_traced_rows(const struct go_frame *frame,
						  struct row_set *rows);

/* With the CFA at `base` plus `offset`, and the return address and frame pointer not yet saved. */
struct rule go_arm64_rule(uint8_t base, int64_t offset);

/* Makes an ordinary function's rule that of one which a signal handler has made look called. */
void go_arm64_inject(struct rule *rule);
