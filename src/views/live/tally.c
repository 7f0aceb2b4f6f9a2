#include "views/live/tally.h"

#include <string.h>

#include "base/numbers.h"

struct stack_in_hand {
	const uint32_t *functions;
	size_t depth;
	uint64_t samples;
	uint32_t mark; /* Not zero. A row that bears it has counted this stack. */
};

void live_tally_deinit(struct live_tally *tally)
{
	VECTOR_DEINIT(&tally->rows);
}

static bool chain_is_at(const struct live_query *query, const uint32_t *innermost)
{
	for (size_t i = 0; i < query->chain_length; i++)
		if (innermost[i] != query->chain[query->callees ? query->chain_length - 1 - i : i])
			return false;
	return true;
}

static void count_stack(struct live_tally *tally, const struct live_query *query,
			const struct stack_in_hand *stack, uint32_t *marks)
{
	bool holds_chain = false;

	for (size_t at = 0; at + query->chain_length <= stack->depth; at++) {
		/* Where the chain has no neighbour, this wraps around or passes the end. */
		size_t next = query->callees ? at - 1 : at + query->chain_length;
		struct live_row *row;

		if (!chain_is_at(query, stack->functions + at))
			continue;
		holds_chain = true;
		if (at == 0)
			tally->chain_self += stack->samples;
		if (next >= stack->depth)
			continue;
		row = &tally->rows.items[stack->functions[next]];
		if (MIN(at, next) == 0)
			row->self += stack->samples;
		if (marks[row->id] != stack->mark)
			row->total += stack->samples;
		marks[row->id] = stack->mark;
	}
	if (holds_chain)
		tally->chain_total += stack->samples;
}

static const char *file_of(const struct live_row *row)
{
	return frame_base_name(live_function_binary(row->function));
}

static int compare_rows(const void *left, const void *right, void *by)
{
	const struct live_row *a = left, *b = right;
	enum live_order chosen = *(const enum live_order *)by;
	int order = 0;

	if (chosen == BY_TOTAL)
		order = COMPARE(b->total, a->total);
	else if (chosen == BY_NAME)
		order = strcmp(a->function->text, b->function->text);
	else if (chosen == BY_FILE)
		order = strcmp(file_of(a), file_of(b));
	order = order ? order : COMPARE(b->self, a->self);
	order = order ? order : COMPARE(b->total, a->total);
	order = order ? order : strcmp(a->function->text, b->function->text);
	return order ? order : COMPARE(a->id, b->id);
}

static void choose_rows(struct live_tally *tally, const struct live_query *query)
{
	enum live_order order = query->order;
	const char *search = query->search ?: "";
	size_t kept = 0;

	VECTOR_EACH(row, &tally->rows)
		if (row->total &&
		    (strcasestr(row->function->text, search) || strcasestr(file_of(row), search)))
			tally->rows.items[kept++] = *row;
	tally->rows.count = kept;
	if (kept > 1)
		qsort_r(tally->rows.items, kept, sizeof *tally->rows.items, compare_rows, &order);
}

struct error *live_tally_count(struct live_tally *tally, const struct history *history,
			       const struct live_query *query)
{
	uint32_t functions = intern_count(&history->functions);
	uint32_t stacks = intern_count(&history->stacks);
	AUTO_FREE uint64_t *weights = calloc(stacks + 1, sizeof *weights);
	AUTO_FREE uint32_t *marks = calloc(functions + 1, sizeof *marks);

	*tally = (struct live_tally){ .rows = tally->rows };
	tally->rows.count = 0;
	if (!weights || !marks)
		return error_no_memory();
	for (uint32_t id = 0; id < functions; id++)
		TRY(VECTOR_PUSH(
			&tally->rows,
			(struct live_row){ intern_data(&history->functions, id), .id = id }));
	for (size_t i = history_window(history, query->window, &tally->covered);
	     i < history->entries.count; i++)
		weights[history->entries.items[i].stack] += history->entries.items[i].samples;
	for (uint32_t id = 0; functions && id < stacks; id++) {
		struct stack_in_hand stack = { intern_data(&history->stacks, id),
					       intern_size(&history->stacks, id) / sizeof id,
					       weights[id], id + 1 };

		if (!stack.samples)
			continue;
		tally->samples += stack.samples;
		/* The last frame is the process. */
		if (stack.depth > 1 &&
		    tally->rows.items[stack.functions[stack.depth - 2]].function->kind ==
			    FRAME_TRUNCATED)
			tally->truncated += stack.samples;
		count_stack(tally, query, &stack, marks);
	}
	choose_rows(tally, query);
	return NULL;
}
