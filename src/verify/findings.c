#include "verify/findings.h"

#include <string.h>

#include "base/numbers.h"

void findings_deinit(struct findings *findings)
{
	VECTOR_DEINIT(&findings->list);
	intern_deinit(&findings->texts);
}

struct error *findings_keep_text(struct findings *findings, const char *text, const char **kept)
{
	uint32_t id;

	TRY(intern_add(&findings->texts, text, strlen(text), &id));
	*kept = intern_data(&findings->texts, id);
	return NULL;
}

static int most_frequent_first(const void *left, const void *right)
{
	const struct finding *one = left, *other = right;

	if (one->count != other->count)
		return COMPARE(other->count, one->count);
	return COMPARE(one->address, other->address);
}

void findings_finish(struct findings *findings)
{
	VECTOR_SORT(&findings->list, most_frequent_first);
	while (findings->list.count && !findings->list.items[findings->list.count - 1].count)
		findings->list.count--;
}

uint64_t findings_steps(const struct findings *findings)
{
	return findings->counts[GRADE_RIGHT] + findings->counts[GRADE_TRUNCATED] +
	       findings->counts[GRADE_WRONG];
}

size_t findings_faults(const struct findings *findings)
{
	size_t count = 0;

	VECTOR_EACH(finding, &findings->list)
		count += finding->count && finding->kind != FINDING_TRUNCATION;
	return count;
}
