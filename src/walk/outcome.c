#include "walk/outcome.h"

#define OUTCOME_TEXTS(constant, name, explanation) { name, explanation },

static const struct {
	const char *name, *explanation;
} texts[] = { OUTCOMES(OUTCOME_TEXTS) };

const char *outcome_name(enum outcome outcome)
{
	return texts[outcome].name;
}

const char *outcome_explanation(enum outcome outcome)
{
	return texts[outcome].explanation;
}
