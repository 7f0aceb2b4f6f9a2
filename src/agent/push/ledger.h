/*
 * Which profiles have been dealt with: an empty file of the same name in PUSH_LEDGER. A mark is
 * made only after the server's answer, so a crash can repeat a profile but never lose one. No
 * time or order plays a part, so neither can a clock that steps.
 */
#pragma once

#include "agent/push/names.h"

struct push_ledger {
	int directory; /* Of the profiles, or -1. */
};

/* Appends the profiles that have no mark, in no order, and removes marks that have no profile. */
MUST_CHECK struct error *push_ledger_init(struct push_ledger *ledger, const char *directory,
					  struct push_names *unsent);
void push_ledger_deinit(struct push_ledger *ledger);

MUST_CHECK struct error *push_ledger_mark(const struct push_ledger *ledger, const char *name);
void push_ledger_unmark(const struct push_ledger *ledger, const char *name);
