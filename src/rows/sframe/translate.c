#include "rows/sframe/translate.h"

#include "base/numbers.h"
#include "rows/sframe/format.h"

struct words {
	uint8_t count, width_code;
	int32_t items[SFRAME_ROW_WORDS_MAX];
};

static void add_offset(struct words *words, int32_t offset)
{
	uint8_t code = (uint8_t)((offset != (int8_t)offset) + (offset != (int16_t)offset));

	words->width_code = MAX(words->width_code, code);
	words->items[words->count++] = offset;
}

/* A control word is unsigned, and one byte holds any of them. */
static void add_flexible(struct words *words, uint8_t base, bool loads, int32_t offset)
{
	int32_t control = loads ? SFRAME_CONTROL_LOAD : 0;

	if (base != RULE_BASE_CFA)
		control |= SFRAME_CONTROL_REGISTER | base << SFRAME_CONTROL_REGISTER_SHIFT;
	words->items[words->count++] = control;
	add_offset(words, offset);
}

static struct sframe_row_body body_of(const struct words *words, unsigned info)
{
	size_t width = (size_t)1 << words->width_code;
	struct sframe_row_body body = { .size = (uint8_t)(1 + words->count * width) };

	body.bytes[0] = (uint8_t)(info | (unsigned)words->count << SFRAME_ROW_COUNT_SHIFT |
				  (unsigned)words->width_code << SFRAME_ROW_WIDTH_SHIFT);
	for (size_t i = 0; i < words->count; i++)
		memcpy(body.bytes + 1 + i * width, &words->items[i], width);
	return body;
}

/* Readers take an offset of 0 in an ordinary row to mean that there is none. */
static bool is_in_frame(const struct value_rule *value)
{
	return value->kind == VALUE_LOAD && value->base == RULE_BASE_CFA && value->offset;
}

/* Whether the return address is where a row that says nothing of it puts it. */
static bool ra_is_implied(const struct arch *arch, const struct value_rule *ra)
{
	if (arch == &arch_arm64)
		return ra->kind == VALUE_SAME;
	return is_in_frame(ra) && ra->offset == SFRAME_X86_64_RA_OFFSET;
}

/* "The CFA plus an offset" would have the control word 0, which means no rule. */
static bool is_expressible(const struct value_rule *value)
{
	return value->kind == VALUE_LOAD ||
	       (value->kind == VALUE_SUM && value->base != RULE_BASE_CFA);
}

static bool sp_is_cfa(const struct value_rule *sp, const struct cfa_rule *cfa)
{
	return sp->kind == VALUE_SAME ||
	       (sp->kind == (cfa->kind == CFA_LOAD ? VALUE_LOAD : VALUE_SUM) &&
		sp->base == cfa->base && sp->offset == cfa->offset);
}

static enum sframe_omission find_omission(const struct arch *arch, const struct rule *rule,
					  const struct cfa_rule *cfa)
{
	const struct value_rule *fp = &rule->registers[arch->fp];

	if (cfa->kind == CFA_UNKNOWN)
		return SFRAME_OMIT_UNKNOWN;
	if (rule->flags & RULE_NEW_THREAD)
		return SFRAME_OMIT_NEW_THREAD;
	if (cfa->kind == CFA_EXPRESSION || cfa->scale || cfa->addend ||
	    cfa->offset != (int32_t)cfa->offset)
		return SFRAME_OMIT_CFA;
	if (!sp_is_cfa(&rule->registers[arch->sp], cfa))
		return SFRAME_OMIT_STACK_POINTER;
	if (!ra_is_implied(arch, &rule->ra) && !is_expressible(&rule->ra))
		return SFRAME_OMIT_RETURN_ADDRESS;
	if (fp->kind != VALUE_SAME && !is_expressible(fp))
		return SFRAME_OMIT_FRAME_POINTER;
	return SFRAME_OMIT_NONE;
}

static struct sframe_row_body ordinary_body(const struct arch *arch, const struct rule *rule,
					    const struct cfa_rule *cfa, unsigned info)
{
	const struct value_rule *fp = &rule->registers[arch->fp];
	bool has_ra = !ra_is_implied(arch, &rule->ra), has_fp = fp->kind != VALUE_SAME;
	struct words words = { 0 };

	if (cfa->kind != CFA_SUM || (cfa->base != arch->sp && cfa->base != arch->fp) ||
	    (has_ra && !is_in_frame(&rule->ra)) || (has_fp && !is_in_frame(fp)))
		return (struct sframe_row_body){ 0 };
	/* The second word is the frame pointer's on x86-64, and the return address's on arm64. */
	if (arch == &arch_arm64 ? has_fp && !has_ra : has_ra)
		return (struct sframe_row_body){ 0 };
	add_offset(&words, (int32_t)cfa->offset);
	if (has_ra)
		add_offset(&words, rule->ra.offset);
	if (has_fp)
		add_offset(&words, fp->offset);
	return body_of(&words, info | (cfa->base == arch->sp ? SFRAME_ROW_FROM_SP : 0));
}

static struct sframe_row_body flexible_body(const struct arch *arch, const struct rule *rule,
					    const struct cfa_rule *cfa, unsigned info)
{
	const struct value_rule *ra = &rule->ra, *fp = &rule->registers[arch->fp];
	struct words words = { 0 };

	add_flexible(&words, cfa->base, cfa->kind == CFA_LOAD, (int32_t)cfa->offset);
	if (!ra_is_implied(arch, ra))
		add_flexible(&words, ra->base, ra->kind == VALUE_LOAD, ra->offset);
	else if (fp->kind != VALUE_SAME)
		words.items[words.count++] = SFRAME_CONTROL_PADDING;
	if (fp->kind != VALUE_SAME)
		add_flexible(&words, fp->base, fp->kind == VALUE_LOAD, fp->offset);
	return body_of(&words, info);
}

struct sframe_translation sframe_translate(const struct arch *arch, const struct rule *rule,
					   uint64_t address, uint8_t version)
{
	const struct sframe_row_body outermost = { .size = 1 };
	unsigned info = rule->flags & RULE_RA_SIGNED ? SFRAME_ROW_RA_SIGNED : 0;
	struct sframe_translation result = { .ordinary = outermost, .flexible = outermost };
	struct cfa_rule cfa = rule_cfa_at(rule, address);
	enum sframe_omission omission;

	if (rule->ra.kind == VALUE_UNDEFINED)
		return result;
	omission = find_omission(arch, rule, &cfa);
	if (omission)
		return (struct sframe_translation){ .omission = omission };
	result.ordinary = ordinary_body(arch, rule, &cfa, info);
	result.flexible = flexible_body(arch, rule, &cfa, info);
	result.flags = rule->flags & (RULE_SIGNAL | RULE_RA_SIGNED | RULE_KEY_B);
	if (version < 3 && (!result.ordinary.size || rule->flags & RULE_SIGNAL))
		return (struct sframe_translation){ .omission = SFRAME_OMIT_NEEDS_VERSION_3 };
	return result;
}
