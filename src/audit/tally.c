#include "audit/tally.h"

enum {
	NEGLIGIBLE_PERCENT = 1,
	MINOR_PERCENT = 25,
};

void tally_add(struct tally *total, const struct tally *part)
{
	total->code += part->code;
	total->padding += part->padding;
	total->left += part->left;
	total->derived += part->derived;
	for (int source = 0; source < UNWIND_SOURCE_COUNT; source++)
		total->covered[source] += part->covered[source];
	for (int use = 0; use < USE_COUNT; use++) {
		total->uses[use].functions += part->uses[use].functions;
		total->uses[use].bytes += part->uses[use].bytes;
	}
}

struct amount tally_breaking(const struct tally *tally)
{
	const struct amount *data = &tally->uses[USE_POINTER_AS_DATA],
			    *callers = &tally->uses[USE_CALLS_WITHOUT_FRAME];

	return (struct amount){ data->functions + callers->functions,
				data->bytes + callers->bytes };
}

static bool exceeds(uint64_t part, uint64_t whole, unsigned percent)
{
	return part * 100 > whole * percent;
}

/* Never yes: where there is no rule, the walker tries the frame pointer, which may be there. */
enum verdict verdict_for_unspool(const struct tally *tally)
{
	return exceeds(tally_unknown(tally), tally->code, NEGLIGIBLE_PERCENT) ? VERDICT_MAYBE
									      : VERDICT_NO;
}

/* Leaves do not count, because compilers leave out their frames even when told to keep them. */
enum verdict verdict_for_perf(const struct tally *tally)
{
	uint64_t breaking = tally_breaking(tally).bytes;
	uint64_t judged = breaking + tally->uses[USE_KEEPS_FRAME].bytes;

	if (exceeds(breaking, judged, MINOR_PERCENT))
		return VERDICT_YES;
	if (exceeds(breaking, judged, NEGLIGIBLE_PERCENT))
		return VERDICT_PARTLY;
	return exceeds(tally_unknown(tally), tally->code, MINOR_PERCENT) ? VERDICT_MAYBE
									 : VERDICT_NO;
}

const char *verdict_name(enum verdict verdict)
{
	static const char *const names[VERDICT_COUNT] = { "no", "maybe", "partly", "yes" };

	return names[verdict];
}

const char *unwind_source_name(enum unwind_source source)
{
	static const char *const names[UNWIND_SOURCE_COUNT] = {
		[UNWIND_EH_FRAME] = "eh_frame",
		[UNWIND_GO] = "go_table",
		[UNWIND_DEBUG_FRAME] = "debug_frame",
		[UNWIND_SFRAME] = "sframe",
	};

	return names[source];
}
