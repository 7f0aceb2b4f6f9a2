/*
 * Finding the rule at an instruction without knowing where its function begins, by running on to a
 * return, or to code whose rule is known, and seeing where the caller's values came from.
 */
#pragma once

#include "rows/code/frame.h"

struct lookahead_code {
	const struct arch *arch;
	bool (*fetch)(void *context, uint64_t address, struct instruction *instruction);
	/* These two may be NULL. */
	bool (*known_rule)(void *context, uint64_t address, struct rule *rule);
	bool (*never_returns)(void *context, const struct instruction *call);
	void *context;
};

/* False if no path of a few thousand instructions tells. The rule's source is SOURCE_CODE. */
bool lookahead_find_rule(const struct lookahead_code *code, uint64_t address, struct rule *rule);
