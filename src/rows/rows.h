/* The row model. Every source of unwind data makes rows, and every consumer reads them. */
#pragma once

#include <stdio.h>

#include "arch/arch.h"
#include "base/intern.h"
#include "base/reader.h"
#include "rows/rule.h"

/* These bound the memory that a hostile file can claim. An error for either has the code E2BIG. */
enum {
	ROWS_MAX = 1 << 25,
	RULES_MAX = 1 << 19,
};

/* One rule for a range of a file's addresses. */
struct row {
	uint64_t start;
	uint32_t size;
	uint32_t rule : 31;
	uint32_t starts_function : 1;
};

/* All zero but `arch` is an empty set. */
struct row_set {
	const struct arch *arch;
	VECTOR(struct row) rows;
	struct intern rules;	   /* Each a struct rule. */
	struct intern expressions; /* Each the bytes of a DWARF expression. */
};

void row_set_deinit(struct row_set *set);

/* Gives the number of `rule` in `set`, which it enters if it is new. */
MUST_CHECK struct error *row_set_number_rule(struct row_set *set, const struct rule *rule,
					     uint32_t *number);

ERROR_MAKER struct error *error_too_many_rows(void);

/* Appends a row, or lengthens the last one if it has this rule and ends at `start`. */
MUST_CHECK struct error *row_set_add(struct row_set *set, uint64_t start, uint64_t end,
				     const struct rule *rule, bool starts_function);

static inline uint64_t row_end(const struct row *row)
{
	return row->start + row->size;
}

/* The same, for a rule that already has its number in `set`. `size` is not 0. */
static inline MUST_CHECK struct error *row_set_append(struct row_set *set, uint64_t start,
						      uint32_t size, uint32_t rule,
						      bool starts_function)
{
	if (!starts_function && set->rows.count) {
		struct row *last = &set->rows.items[set->rows.count - 1];

		if (last->rule == rule && row_end(last) == start &&
		    size <= UINT32_MAX - last->size) {
			last->size += size;
			return NULL;
		}
	}
	if (set->rows.count >= ROWS_MAX)
		return error_too_many_rows();
	return VECTOR_PUSH(&set->rows,
			   (struct row){ start, size, rule & INT32_MAX, starts_function });
}

/*
 * Sorts the rows and leaves none overlapping: a row ends where the next starts.
 * Lookups and consumers need this done.
 */
MUST_CHECK struct error *row_set_finish(struct row_set *set);

/* Adds to `set` the parts of `other`'s rows that `set` does not cover. Both are finished. */
MUST_CHECK struct error *row_set_fill_gaps(struct row_set *set, const struct row_set *other);

/* Lets the unfinished `corrections` take the place of `set`'s rows. Afterwards, only free them. */
MUST_CHECK struct error *row_set_overlay(struct row_set *set, struct row_set *corrections);

const struct row *row_set_find(const struct row_set *set, uint64_t address);

static inline const struct rule *row_set_rule(const struct row_set *set, uint32_t rule)
{
	return intern_data(&set->rules, rule);
}

/* The expression that a rule's `offset` names. */
static inline struct bytes row_set_expression(const struct row_set *set, int64_t number)
{
	return (struct bytes){ intern_data(&set->expressions, (uint32_t)number),
			       intern_size(&set->expressions, (uint32_t)number) };
}

/* For people: "cfa=rsp+16 ra=[cfa-8] rbx=[cfa-16]". Cut short if it does not fit. */
void rule_describe(const struct rule *rule, const struct arch *arch, char *text, size_t size);

/* The rule's CFA, with a PLT's made a plain sum. */
struct cfa_rule rule_cfa_at(const struct rule *rule, uint64_t address);
