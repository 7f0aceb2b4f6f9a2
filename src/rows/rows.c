#include "rows/rows.h"

#include <errno.h>
#include <inttypes.h>

#include "base/cleanup.h"
#include "base/numbers.h"

void row_set_deinit(struct row_set *set)
{
	VECTOR_DEINIT(&set->rows);
	intern_deinit(&set->rules);
	intern_deinit(&set->expressions);
}

struct error *row_set_number_rule(struct row_set *set, const struct rule *rule, uint32_t *number)
{
	if (intern_count(&set->rules) < RULES_MAX)
		return intern_add(&set->rules, rule, sizeof *rule, number);
	if (intern_find(&set->rules, rule, sizeof *rule, number))
		return NULL;
	return error_with_code(E2BIG, "its distinct unwind rules are over the limit of %d",
			       RULES_MAX);
}

struct error *error_too_many_rows(void)
{
	return error_with_code(E2BIG, "its unwind rows are over the limit of %d", ROWS_MAX);
}

struct error *row_set_add(struct row_set *set, uint64_t start, uint64_t end,
			  const struct rule *rule, bool starts_function)
{
	uint32_t id;

	if (end <= start)
		return NULL;
	if (end - start > UINT32_MAX)
		return error_new("the row at %#" PRIx64 " covers 4 GiB or more", start);
	TRY(row_set_number_rule(set, rule, &id));
	return row_set_append(set, start, (uint32_t)(end - start), id, starts_function);
}

static bool is_finished(const struct row_set *set)
{
	for (size_t i = 1; i < set->rows.count; i++)
		if (set->rows.items[i].start < row_end(&set->rows.items[i - 1]))
			return false;
	return true;
}

/* Of rows with one start, the last in this order survives: the longest, then the oldest rule. */
static int compare_rows(const void *left, const void *right)
{
	const struct row *a = left, *b = right;

	if (a->start != b->start)
		return COMPARE(a->start, b->start);
	if (a->size != b->size)
		return COMPARE(a->size, b->size);
	return COMPARE(b->rule, a->rule);
}

struct error *row_set_finish(struct row_set *set)
{
	size_t kept = 0;

	if (is_finished(set))
		return NULL;
	VECTOR_SORT(&set->rows, compare_rows);
	for (size_t i = 0; i < set->rows.count; i++) {
		struct row row = set->rows.items[i];

		if (i + 1 < set->rows.count)
			row.size =
				(uint32_t)MIN(row.size, set->rows.items[i + 1].start - row.start);
		if (row.size)
			set->rows.items[kept++] = row;
	}
	set->rows.count = kept;
	return NULL;
}

static struct error *import_expression(struct row_set *set, const struct row_set *other,
				       int64_t number, uint32_t *id)
{
	struct bytes expression = row_set_expression(other, number);

	return intern_add(&set->expressions, expression.data, expression.size, id);
}

static struct error *import_value(struct row_set *set, const struct row_set *other,
				  struct value_rule *value)
{
	uint32_t id;

	if (value->kind != VALUE_EXPRESSION && value->kind != VALUE_EXPRESSION_LOAD)
		return NULL;
	TRY(import_expression(set, other, value->offset, &id));
	value->offset = (int32_t)id;
	return NULL;
}

/* Each set numbers its own rules and expressions. */
static struct error *import_rule(struct row_set *set, const struct row_set *other, uint32_t number,
				 uint32_t *id)
{
	struct rule rule = *row_set_rule(other, number);

	if (rule.cfa.kind == CFA_EXPRESSION) {
		TRY(import_expression(set, other, rule.cfa.offset, id));
		rule.cfa.offset = *id;
	}
	TRY(import_value(set, other, &rule.ra));
	for (size_t i = 0; i < RULE_REGISTERS; i++)
		TRY(import_value(set, other, &rule.registers[i]));
	return row_set_number_rule(set, &rule, id);
}

/* No fewer than the pieces that the rows of `set` cut those of `other` into. */
static size_t count_pieces(const struct row_set *set, const struct row_set *other)
{
	size_t count = other->rows.count, next = 0;

	VECTOR_EACH(filler, &other->rows)
		for (; next < set->rows.count && set->rows.items[next].start < row_end(filler);
		     next++)
			count += set->rows.items[next].start > filler->start;
	return count;
}

/* Moves up the rows from `*next` on, which lie beyond the set's own, and puts fillers between. */
static struct error *merge_fillers(struct row_set *set, const struct row_set *other,
				   const struct row **next, const struct row *end)
{
	AUTO_FREE uint32_t *imported =
		calloc(intern_count(&other->rules) + 1, sizeof *imported); /* Plus one. */
	uint64_t covered = 0;

	if (!imported)
		return error_no_memory();
	VECTOR_EACH(filler, &other->rows) {
		while (MAX(covered, filler->start) < row_end(filler)) {
			const struct row *own = *next < end ? *next : NULL;
			uint64_t start = MAX(covered, filler->start);
			uint32_t id;

			if (own && own->start <= start) {
				covered = row_end(own);
				set->rows.items[set->rows.count++] = *(*next)++;
				continue;
			}
			covered = own ? MIN(own->start, row_end(filler)) : row_end(filler);
			if (!imported[filler->rule]) {
				TRY(import_rule(set, other, filler->rule, &id));
				imported[filler->rule] = id + 1;
			}
			TRY(row_set_append(set, start, (uint32_t)(covered - start),
					   imported[filler->rule] - 1,
					   filler->starts_function && start == filler->start));
		}
	}
	return NULL;
}

/* In place, since the rows of a large library are most of the memory that its table takes. */
struct error *row_set_fill_gaps(struct row_set *set, const struct row_set *other)
{
	size_t room = count_pieces(set, other), count = set->rows.count;
	const struct row *next, *end;
	struct error *error;

	if (!room)
		return NULL;
	TRY(VECTOR_RESERVE(&set->rows, room));
	next = memmove(set->rows.items + room, set->rows.items, count * sizeof *next);
	end = next + count;
	set->rows.count = 0;
	error = merge_fillers(set, other, &next, end);
	while (next < end)
		set->rows.items[set->rows.count++] = *next++;
	return error;
}

struct error *row_set_overlay(struct row_set *set, struct row_set *corrections)
{
	struct row_set before = *set;

	if (!corrections->rows.count)
		return NULL;
	TRY(row_set_finish(corrections));
	TRY(row_set_fill_gaps(corrections, set));
	*set = *corrections;
	*corrections = before;
	return NULL;
}

const struct row *row_set_find(const struct row_set *set, uint64_t address)
{
	size_t count = VECTOR_UPPER_BOUND(&set->rows, start, address);
	const struct row *row = count ? &set->rows.items[count - 1] : NULL;

	return row && address - row->start < row->size ? row : NULL;
}

struct cfa_rule rule_cfa_at(const struct rule *rule, uint64_t address)
{
	struct cfa_rule cfa = rule->cfa;

	if (cfa.kind != CFA_PLT)
		return cfa;
	return (struct cfa_rule){ CFA_SUM, cfa.base,
				  .offset = cfa.offset +
					    ((int32_t)(address % 16) >= cfa.addend ? 8 : 0) };
}
