/* What the traces through one file's code have found so far. */
#pragma once

#include "rows/code/frame.h"
#include "rows/code/survey.h"

#define NO_ONE_RULE UINT64_MAX

enum {
	TRACE_NEARBY = 4096 /* Code that is farther off may be a cold part. */
};

enum trace_basis {
	TRACE_CERTAIN,
	/* It is a guess that a function starts here. The trace is dropped if anything is amiss. */
	TRACE_GUESS,
	TRACE_CASE,    /* The same, for a guess that an indirect jump nearby leads here. */
	TRACE_DISPUTE, /* Goes over finished code again, into `disputed`. */
};

struct trace_block {
	uint64_t address;
	uint64_t call; /* The one that it is reached from by returning, or 0. */
	bool is_queued;
	struct frame frame;
};

struct derivation {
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

void derivation_deinit(struct derivation *derivation);

/* text_fetch(), which spends the budget and fails without one. */
bool derivation_fetch(struct derivation *derivation, uint64_t address,
		      struct instruction *instruction);

/* Knows the file's own rows, the starts of functions and of finished blocks, and the PLT. */
bool derivation_known_rule(struct derivation *derivation, uint64_t address, struct rule *rule);

/* lookahead_find_rule(), with all that is known so far. */
bool derivation_look_ahead(struct derivation *derivation, uint64_t address, struct rule *rule);

static inline bool trace_is_finished(enum trace_basis basis, unsigned marks)
{
	return marks & (basis == TRACE_DISPUTE ? MARK_DISPUTED : MARK_DONE);
}

static inline bool trace_ends_block(const struct text *text, enum trace_basis basis,
				    uint64_t address)
{
	unsigned marks = text_marks(text, address);

	return !(marks & MARK_OPEN) || marks & (MARK_HEAD | MARK_ENTRY) ||
	       trace_is_finished(basis, marks);
}
