#include "symbols/spans.h"

#include "base/numbers.h"

struct error *spans_add(struct spans *spans, uint64_t start, uint64_t end, uint32_t number)
{
	/* Discarded code is put at 0 or 1, or so high that its end wraps around. */
	if (start <= 1 || start >= end)
		return NULL;
	return VECTOR_PUSH(&spans->list, (struct span){ start, end, .number = number });
}

static int by_start(const void *left, const void *right)
{
	return COMPARE(((const struct span *)left)->start, ((const struct span *)right)->start);
}

void spans_sort(struct spans *spans)
{
	uint64_t reach = 0;

	VECTOR_SORT(&spans->list, by_start);
	VECTOR_EACH(span, &spans->list)
		span->reach = reach = MAX(reach, span->end);
}

bool spans_find(const struct spans *spans, uint64_t address, uint32_t *number)
{
	bool found = false;

	for (size_t i = VECTOR_UPPER_BOUND(&spans->list, start, address);
	     i-- && spans->list.items[i].reach > address;) {
		const struct span *span = &spans->list.items[i];

		if (address < span->end && (!found || span->number > *number)) {
			*number = span->number;
			found = true;
		}
	}
	return found;
}
