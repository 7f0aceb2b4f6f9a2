/* Groups rows into FDEs, and lays out their bytes. */
#include "base/numbers.h"
#include "rows/sframe/format.h"
#include "rows/sframe/translate.h"

struct pending_row {
	uint32_t offset;
	const struct sframe_translation *translation;
};

/* A rule's translation; for a PLT, one for an entry's first byte and one for its last. */
struct known_rule {
	bool is_known;
	struct sframe_translation first, last;
};

struct planner {
	const struct row_set *rows;
	struct sframe_plan *plan;
	struct known_rule *rules;
	/* The FDE that is being built, if it has rows. */
	VECTOR(struct pending_row) pending;
	uint64_t start, end;
	uint8_t flags; /* Those of all its rows. */
	bool is_flexible;
};

static void planner_deinit(struct planner *planner)
{
	free(planner->rules);
	free(planner->pending.items);
}

static uint8_t *put(uint8_t *at, const void *data, size_t size)
{
	memcpy(at, data, size);
	return at + size;
}

static uint8_t function_info(const struct planner *planner, unsigned width_code, bool repeats)
{
	return (uint8_t)(width_code | (repeats ? SFRAME_FDE_REPEATS : 0) |
			 (planner->flags & RULE_KEY_B ? SFRAME_FDE_KEY_B : 0) |
			 (planner->flags & RULE_SIGNAL ? SFRAME_FDE_SIGNAL : 0));
}

static struct error *end_function(struct planner *planner, uint8_t repeat_size)
{
	struct sframe_plan *plan = planner->plan;
	struct sframe_planned_function function;
	size_t count = planner->pending.count;
	unsigned last, width_code;
	uint8_t *at;

	if (!count)
		return NULL;
	last = planner->pending.items[count - 1].offset;
	width_code = (unsigned)(last > UINT8_MAX) + (last > UINT16_MAX);
	function = (struct sframe_planned_function){
		.start = planner->start,
		.size = (uint32_t)(planner->end - planner->start),
		.offset = (uint32_t)plan->row_area.count,
		.row_count = (uint16_t)count,
		.info = function_info(planner, width_code, repeat_size),
		.repeat_size = repeat_size,
	};
	TRY(VECTOR_RESERVE(&plan->row_area,
			   SFRAME_V3_ATTRIBUTE_SIZE +
				   count * (sizeof(uint32_t) + sizeof(struct sframe_row_body))));
	at = plan->row_area.items + plan->row_area.count;
	if (plan->version >= 3) {
		at = put(at, &function.row_count, sizeof function.row_count);
		*at++ = function.info;
		*at++ = planner->is_flexible ? SFRAME_FDE_FLEXIBLE : 0;
		*at++ = repeat_size;
	}
	VECTOR_EACH(row, &planner->pending) {
		const struct sframe_row_body *body = planner->is_flexible
							     ? &row->translation->flexible
							     : &row->translation->ordinary;

		/* Copies of a fixed size are faster, and the next one covers the excess. */
		memcpy(at, &row->offset, sizeof row->offset);
		at += 1U << width_code;
		memcpy(at, body->bytes, sizeof body->bytes);
		at += body->size;
	}
	plan->row_area.count = (size_t)(at - plan->row_area.items);
	plan->row_count += (uint32_t)count;
	planner->pending.count = 0;
	TRY(VECTOR_PUSH(&plan->functions, function));
	return sframe_plan_size(plan) > INT32_MAX ? error_new("the SFrame would exceed 2 GiB")
						  : NULL;
}

/* The signal mark and the signing key belong to a whole FDE. */
static bool can_continue(const struct planner *planner, uint64_t start, uint64_t end, uint8_t flags)
{
	unsigned must_match = RULE_SIGNAL;

	if (flags & planner->flags & RULE_RA_SIGNED)
		must_match |= RULE_KEY_B;
	return start == planner->end && end - planner->start <= UINT32_MAX &&
	       !((flags ^ planner->flags) & must_match);
}

static struct error *add_range(struct planner *planner, uint64_t start, uint64_t end,
			       const struct sframe_translation *translation)
{
	size_t count = planner->pending.count;

	if (count && can_continue(planner, start, end, translation->flags)) {
		if (!memcmp(&planner->pending.items[count - 1].translation->flexible,
			    &translation->flexible, sizeof translation->flexible)) {
			planner->end = end;
			return NULL;
		}
		if (count == SFRAME_V3_ROWS_MAX)
			TRY(end_function(planner, 0));
	} else {
		TRY(end_function(planner, 0));
	}
	if (!planner->pending.count) {
		planner->start = start;
		planner->flags = 0;
		planner->is_flexible = false;
	}
	planner->end = end;
	planner->flags |= translation->flags;
	planner->is_flexible |= !translation->ordinary.size;
	return VECTOR_PUSH(&planner->pending,
			   (struct pending_row){ (uint32_t)(start - planner->start), translation });
}

/* Plain rows for part of one PLT entry, whose second rule holds from byte `step` on. */
static struct error *add_plt_entry(struct planner *planner, uint64_t start, uint64_t end,
				   const struct known_rule *known, int32_t step)
{
	uint64_t middle = align_down(start, SFRAME_PLT_ENTRY_SIZE) +
			  (uint64_t)MIN(MAX(step, 0), SFRAME_PLT_ENTRY_SIZE);

	if (start < MIN(middle, end))
		TRY(add_range(planner, start, MIN(middle, end), &known->first));
	if (MAX(middle, start) < end)
		TRY(add_range(planner, MAX(middle, start), end, &known->last));
	return NULL;
}

/* The rule goes by the address and a repeating block by the offset, so the block is aligned. */
static struct error *add_plt(struct planner *planner, const struct row *row,
			     const struct known_rule *known, int32_t step)
{
	uint64_t start = row->start + MIN(-row->start % SFRAME_PLT_ENTRY_SIZE, row->size);

	TRY(add_plt_entry(planner, row->start, start, known, step));
	if (row_end(row) - start < SFRAME_PLT_ENTRY_SIZE)
		return add_plt_entry(planner, start, row_end(row), known, step);
	TRY(end_function(planner, 0));
	TRY(add_plt_entry(planner, start, start + SFRAME_PLT_ENTRY_SIZE, known, step));
	planner->end = row_end(row);
	return end_function(planner, SFRAME_PLT_ENTRY_SIZE);
}

static struct error *add_gap(struct sframe_report *report, const struct row *row,
			     enum sframe_omission reason)
{
	struct sframe_gap *last =
		report->gaps.count ? &report->gaps.items[report->gaps.count - 1] : NULL;

	report->omitted_bytes[reason] += row->size;
	if (!last || row->starts_function || last->end != row->start || last->reason != reason)
		return VECTOR_PUSH(&report->gaps,
				   (struct sframe_gap){ row->start, row_end(row), reason });
	last->end = row_end(row);
	return NULL;
}

static struct error *add_row(struct planner *planner, const struct row *row)
{
	const struct rule *rule = row_set_rule(planner->rows, row->rule);
	struct known_rule *known = &planner->rules[row->rule];
	struct sframe_plan *plan = planner->plan;
	bool is_derived = rule->source == SOURCE_CODE;

	if (!known->is_known) {
		known->is_known = true;
		known->first = sframe_translate(plan->arch, rule, 0, plan->version);
		if (rule->cfa.kind == CFA_PLT)
			known->last = sframe_translate(plan->arch, rule, SFRAME_PLT_ENTRY_SIZE - 1,
						       plan->version);
	}
	if (row->starts_function)
		TRY(end_function(planner, 0));
	plan->report.cfi_bytes += is_derived ? 0 : row->size;
	if (known->first.omission || known->last.omission)
		return add_gap(&plan->report, row,
			       MAX(known->first.omission, known->last.omission));
	if (is_derived)
		plan->report.derived_bytes_covered += row->size;
	else
		plan->report.cfi_bytes_covered += row->size;
	if (rule->cfa.kind == CFA_PLT)
		return add_plt(planner, row, known, rule->cfa.addend);
	return add_range(planner, row->start, row_end(row), &known->first);
}

struct error *sframe_plan_rows(const struct row_set *rows, uint8_t version,
			       struct sframe_plan *plan)
{
	AUTO(planner) planner = { .rows = rows, .plan = plan };

	if (version != 2 && version != 3)
		return error_new("SFrame version %u cannot be written; choose 2 or 3", version);
	plan->arch = rows->arch;
	plan->version = version;
	planner.rules = calloc((size_t)intern_count(&rows->rules) + 1, sizeof *planner.rules);
	if (!planner.rules)
		return error_no_memory();
	VECTOR_EACH(row, &rows->rows)
		TRY(add_row(&planner, row));
	return end_function(&planner, 0);
}
