/* Following the control flow from one instruction whose frame is known, and making its rows. */
#pragma once

#include "rows/code/frame.h"
#include "rows/code/survey.h"

#define NO_ONE_RULE UINT64_MAX

struct trace_block;

struct tracer {
	struct survey *survey;
	struct row_set *rows;
	struct row_set disputed; /* Where two traces disagree. These rows overrule the others. */
	struct map rule_at;	 /* The number of the rule where each finished block begins. */
	/*
	 * The instructions that lie unreached amid a trace with an indirect jump that it could not
	 * follow. For each, the number of the rule at that jump, or NO_ONE_RULE.
	 */
	struct map cases;
	uint64_t budget; /* Instructions that may still be run. */

	/* Of the trace in hand: */
	VECTOR(struct trace_block) blocks;
	struct map block_at;
};

void tracer_deinit(struct tracer *tracer);

enum trace_basis {
	TRACE_CERTAIN,
	/* It is a guess that a function starts here. The trace is dropped if anything is amiss. */
	TRACE_GUESS,
	TRACE_CASE,    /* The same, for a guess that an indirect jump nearby leads here. */
	TRACE_DISPUTE, /* Goes over finished code again, into `disputed`. */
};

MUST_CHECK struct error *trace(struct tracer *tracer, uint64_t address, const struct frame *frame,
			       enum trace_basis basis);

/* lookahead_find_rule(), with all that is known so far. */
bool tracer_look_ahead(struct tracer *tracer, uint64_t address, struct rule *rule);
