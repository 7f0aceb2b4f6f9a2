/* SFrame against CFI. Both are made from the same directives, so the comparison is strict. */
#include "base/cleanup.h"
#include "base/numbers.h"
#include "rows/sframe/check.h"

/* The part of a rule that SFrame has, at one address and in one spelling. */
struct frame {
	struct cfa_rule cfa;
	struct value_rule ra, fp, sp;
	uint32_t flags;
};

/* All that the last agreement with one rule of the CFI rested on. */
struct precedent {
	const struct rule *sframe;
	int32_t ra_slot, fp_slot;
};

struct sweep {
	const struct arch *arch;
	const struct row_set *mended;
	uint32_t known_flags;
	/* Where the function's CFI has last had each inside the frame, from the CFA; or 0. */
	int32_t ra_slot, fp_slot;
	struct sframe_comparison *result;
	uint64_t contradicted_until;
};

void sframe_comparison_deinit(struct sframe_comparison *comparison)
{
	VECTOR_DEINIT(&comparison->contradictions);
}

static bool is_slot(struct value_rule value)
{
	return value.kind == VALUE_LOAD && value.base == RULE_BASE_CFA;
}

static struct value_rule respell(struct value_rule value, unsigned number, struct cfa_rule cfa)
{
	int32_t from_cfa;

	if (value.kind != VALUE_LOAD && value.kind != VALUE_SUM)
		return (struct value_rule){ .kind = value.kind };
	if (value.kind == VALUE_SUM && value.base == number && !value.offset)
		return (struct value_rule){ .kind = VALUE_SAME };
	if (cfa.kind == CFA_SUM && !cfa.scale && value.base == cfa.base &&
	    !__builtin_sub_overflow(value.offset, cfa.offset, &from_cfa))
		return (struct value_rule){ value.kind, RULE_BASE_CFA, .offset = from_cfa };
	return value;
}

static struct frame frame_at(const struct sweep *sweep, const struct rule *rule, uint64_t address)
{
	const struct arch *arch = sweep->arch;
	struct cfa_rule cfa = rule_cfa_at(rule, address);

	return (struct frame){
		.cfa = cfa,
		.ra = respell(rule->ra, arch->ra_column, cfa),
		.fp = respell(rule->registers[arch->fp], arch->fp, cfa),
		.sp = rule->registers[arch->sp],
		.flags = rule->flags & sweep->known_flags &
			 (rule->flags & RULE_RA_SIGNED ? ~0U : ~(unsigned)RULE_KEY_B),
	};
}

static bool is_below_stack(const struct sweep *sweep, const struct cfa_rule *cfa, int32_t slot)
{
	return cfa->kind == CFA_SUM && cfa->base == sweep->arch->sp && !cfa->scale &&
	       (__int128)cfa->offset + slot < 0;
}

static void note_slots(struct sweep *sweep, const struct row *row, const struct rule *rule)
{
	struct value_rule fp = rule->registers[sweep->arch->fp];

	if (row->starts_function)
		sweep->ra_slot = sweep->fp_slot = 0;
	if (is_slot(rule->ra) && !is_below_stack(sweep, &rule->cfa, rule->ra.offset))
		sweep->ra_slot = rule->ra.offset;
	if (is_slot(fp) && !is_below_stack(sweep, &rule->cfa, fp.offset))
		sweep->fp_slot = fp.offset;
}

/*
 * A register that has been popped is both in itself and in its old slot. A slot below the stack
 * pointer that never was inside the frame is another matter: a leaf has saved it in the red zone.
 */
static bool values_agree(const struct sweep *sweep, const struct cfa_rule *cfa, int32_t old_slot,
			 struct value_rule one, struct value_rule other)
{
	struct value_rule saved = one.kind == VALUE_SAME ? other : one;

	if (!memcmp(&one, &other, sizeof one))
		return true;
	return (one.kind == VALUE_SAME || other.kind == VALUE_SAME) && is_slot(saved) && old_slot &&
	       saved.offset == old_slot && is_below_stack(sweep, cfa, old_slot);
}

/* SFrame takes that for granted. It does not hold in longjmp. */
static bool callers_sp_is_cfa(const struct frame *frame)
{
	const struct value_rule *sp = &frame->sp;
	const struct cfa_rule *cfa = &frame->cfa;

	if (sp->kind != VALUE_SUM && sp->kind != VALUE_LOAD)
		return sp->kind == VALUE_SAME || sp->kind == VALUE_UNDEFINED;
	if (sp->base == RULE_BASE_CFA)
		return sp->kind == VALUE_SUM && !sp->offset;
	return cfa->kind == (sp->kind == VALUE_LOAD ? CFA_LOAD : CFA_SUM) &&
	       cfa->base == sp->base && cfa->offset == sp->offset && !cfa->scale && !cfa->addend;
}

static bool frames_agree(const struct sweep *sweep, const struct frame *sframe,
			 const struct frame *cfi)
{
	if (sframe->ra.kind == VALUE_UNDEFINED || cfi->ra.kind == VALUE_UNDEFINED)
		return sframe->ra.kind == cfi->ra.kind;
	return !memcmp(&sframe->cfa, &cfi->cfa, sizeof cfi->cfa) && sframe->flags == cfi->flags &&
	       callers_sp_is_cfa(cfi) &&
	       values_agree(sweep, &cfi->cfa, sweep->ra_slot, sframe->ra, cfi->ra) &&
	       (cfi->fp.kind == VALUE_UNDEFINED ||
		values_agree(sweep, &cfi->cfa, sweep->fp_slot, sframe->fp, cfi->fp));
}

static void describe(const struct arch *arch, const struct frame *frame, char *text, size_t size)
{
	struct rule rule = { frame->cfa, frame->ra, .flags = frame->flags };

	rule.registers[arch->fp] = frame->fp;
	rule.registers[arch->sp] = frame->sp;
	if (frame->ra.kind == VALUE_UNDEFINED)
		snprintf(text, size, "outermost");
	else
		rule_describe(&rule, arch, text, size);
}

static struct error *add_contradiction(struct sweep *sweep, uint64_t start, uint64_t end,
				       const struct frame *sframe, const struct frame *cfi)
{
	struct sframe_comparison *result = sweep->result;
	struct sframe_contradiction found = { .start = start, .end = end };
	bool goes_on = result->contradiction_count && sweep->contradicted_until == start;

	result->contradicted_bytes += end - start;
	result->contradiction_count += !goes_on;
	sweep->contradicted_until = end;
	if (result->contradiction_count > SFRAME_CONTRADICTIONS_KEPT)
		return NULL;
	if (goes_on) {
		result->contradictions.items[result->contradictions.count - 1].end = end;
		return NULL;
	}
	describe(sweep->arch, sframe, found.sframe, sizeof found.sframe);
	describe(sweep->arch, cfi, found.cfi, sizeof found.cfi);
	return VECTOR_PUSH(&result->contradictions, found);
}

static bool agrees_once_mended(const struct sweep *sweep, const struct frame *sframe,
			       uint64_t address)
{
	const struct row *row = sweep->mended ? row_set_find(sweep->mended, address) : NULL;
	struct frame mended;

	if (!row)
		return false;
	mended = frame_at(sweep, row_set_rule(sweep->mended, row->rule), address);
	return frames_agree(sweep, sframe, &mended);
}

static struct error *compare_range(struct sweep *sweep, uint64_t start, uint64_t end,
				   const struct rule *sframe_rule, const struct rule *cfi_rule,
				   struct precedent *last)
{
	const struct precedent now = { sframe_rule, sweep->ra_slot, sweep->fp_slot };
	bool varies = sframe_rule->cfa.kind == CFA_PLT || cfi_rule->cfa.kind == CFA_PLT;
	uint64_t step = varies ? 1 : end - start;

	sweep->result->covered_bytes += end - start;
	if (last->sframe == now.sframe && last->ra_slot == now.ra_slot &&
	    last->fp_slot == now.fp_slot)
		return NULL;
	for (uint64_t address = start; address < end; address += step) {
		struct frame sframe = frame_at(sweep, sframe_rule, address);
		struct frame cfi = frame_at(sweep, cfi_rule, address);

		if (frames_agree(sweep, &sframe, &cfi)) {
			if (!varies)
				*last = now;
			continue;
		}
		if (sweep->mended)
			step = 1;
		if (!agrees_once_mended(sweep, &sframe, address))
			TRY(add_contradiction(sweep, address, address + step, &sframe, &cfi));
	}
	return NULL;
}

struct error *sframe_compare(const struct row_set *sframe, unsigned version,
			     const struct row_set *cfi, const struct row_set *mended,
			     struct sframe_comparison *comparison)
{
	struct sweep sweep = {
		.arch = cfi->arch,
		.mended = mended,
		.known_flags = RULE_RA_SIGNED | RULE_KEY_B | (version >= 3 ? RULE_SIGNAL : 0),
		.result = comparison,
	};
	AUTO_FREE struct precedent *precedents =
		calloc((size_t)intern_count(&cfi->rules) + 1, sizeof *precedents);
	size_t next = 0;

	if (!precedents)
		return error_no_memory();
	VECTOR_EACH(row, &cfi->rows) {
		const struct rule *rule = row_set_rule(cfi, row->rule);

		comparison->cfi_bytes += row->size;
		note_slots(&sweep, row, rule);
		if (rule->cfa.kind == CFA_UNKNOWN && rule->ra.kind != VALUE_UNDEFINED)
			continue;
		for (; next < sframe->rows.count; next++) {
			const struct row *own = &sframe->rows.items[next];
			uint64_t start = MAX(own->start, row->start);
			uint64_t end = MIN(row_end(own), row_end(row));

			if (start < end)
				TRY(compare_range(&sweep, start, end,
						  row_set_rule(sframe, own->rule), rule,
						  &precedents[row->rule]));
			if (row_end(own) > row_end(row))
				break;
		}
	}
	VECTOR_EACH(row, &sframe->rows)
		comparison->extra_bytes += row->size;
	comparison->extra_bytes -= comparison->covered_bytes;
	return NULL;
}
