/* Rules as text. */
#include <inttypes.h>
#include <stdarg.h>

#include "base/numbers.h"
#include "rows/rows.h"

struct description {
	const struct arch *arch;
	char *text;
	size_t size, length;
};

PRINTF_LIKE(2) static void put(struct description *out, const char *format, ...)
{
	va_list arguments;
	int length;

	if (out->length >= out->size)
		return;
	va_start(arguments, format);
	length = vsnprintf(out->text + out->length, out->size - out->length, format, arguments);
	va_end(arguments);
	out->length += (size_t)MAX(length, 0);
}

static void put_register(struct description *out, size_t number)
{
	if (number == RULE_BASE_CFA)
		put(out, "cfa");
	else if (number < out->arch->register_count)
		put(out, "%s", out->arch->register_names[number]);
	else
		put(out, "reg%zu", number);
}

static void put_offset(struct description *out, int64_t offset)
{
	if (offset)
		put(out, "%+" PRId64, offset);
}

static void put_cfa_sum(struct description *out, const struct cfa_rule *cfa)
{
	put_register(out, cfa->base);
	if (cfa->scale) {
		put(out, "+");
		put_register(out, cfa->index);
		put(out, "*%u", cfa->scale);
	}
	put_offset(out, cfa->offset);
}

static void put_cfa(struct description *out, const struct cfa_rule *cfa)
{
	switch (cfa->kind) {
	case CFA_SUM:
		put_cfa_sum(out, cfa);
		break;
	case CFA_LOAD:
		put(out, "[");
		put_cfa_sum(out, cfa);
		put(out, "]");
		put_offset(out, cfa->addend);
		break;
	case CFA_PLT:
		put_cfa_sum(out, cfa);
		put(out, "+plt(%d)", cfa->addend);
		break;
	case CFA_EXPRESSION:
		put(out, "expr%" PRId64, cfa->offset);
		break;
	default:
		put(out, "unknown");
	}
}

static void put_value(struct description *out, const struct value_rule *value)
{
	bool loads = value->kind == VALUE_LOAD || value->kind == VALUE_EXPRESSION_LOAD;

	put(out, loads ? "=[" : "=");
	switch (value->kind) {
	case VALUE_SAME:
		put(out, "same");
		break;
	case VALUE_UNDEFINED:
		put(out, "undefined");
		break;
	case VALUE_LOAD:
	case VALUE_SUM:
		put_register(out, value->base);
		put_offset(out, value->offset);
		break;
	case VALUE_EXPRESSION_LOAD:
	case VALUE_EXPRESSION:
		put(out, "expr%d", value->offset);
		break;
	default:
		put(out, "unknown");
	}
	if (loads)
		put(out, "]");
}

void rule_describe(const struct rule *rule, const struct arch *arch, char *text, size_t size)
{
	struct description out = { .arch = arch, .size = size };

	out.text = text;
	put(&out, "cfa=");
	put_cfa(&out, &rule->cfa);
	put(&out, " ra");
	put_value(&out, &rule->ra);
	for (size_t number = 0; number < RULE_REGISTERS; number++) {
		if (rule->registers[number].kind == VALUE_SAME)
			continue;
		put(&out, " ");
		put_register(&out, number);
		put_value(&out, &rule->registers[number]);
	}
	if (rule->flags & RULE_SIGNAL)
		put(&out, " signal");
	if (rule->flags & RULE_RA_SIGNED)
		put(&out, " signed(%c)", rule->flags & RULE_KEY_B ? 'b' : 'a');
}
