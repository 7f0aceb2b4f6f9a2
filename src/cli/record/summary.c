#include "cli/record/summary.h"

#include <inttypes.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "base/plural.h"

/* Rounds down, so that 100.0% means all. */
static double percent(uint64_t part, uint64_t total)
{
	uint64_t thousandths = total ? part * 1000 / total : 0;

	return (double)thousandths / 10;
}

static double seconds(uint64_t nanoseconds)
{
	return (double)nanoseconds / (double)SECOND;
}

void summary_show_progress(const struct recorder_stats *stats, uint64_t elapsed, bool shared)
{
	char whole[32] = "", lost[32] = "";

	if (stats->samples)
		snprintf(whole, sizeof whole, ", %.1f%% whole",
			 percent(stats->whole, stats->samples));
	if (stats->lost)
		snprintf(lost, sizeof lost, ", %" PRIu64 " lost", stats->lost);
	cli_progress(shared, "unspool: %.1f s, %" PRIu64 " sample%s%s%s%s", seconds(elapsed),
		     stats->samples, plural(stats->samples), whole, lost,
		     shared ? "" : "; Ctrl-C stops and saves");
}

/* The commonest reason comes first. */
static void print_truncations(const struct recorder_stats *stats)
{
	bool told[OUTCOME_COUNT] = { [OUTCOME_WHOLE] = true };

	for (;;) {
		enum outcome worst = OUTCOME_WHOLE;
		uint64_t count = 0;

		for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++) {
			if (!told[outcome] && stats->outcomes[outcome] > count) {
				worst = outcome;
				count = stats->outcomes[outcome];
			}
		}
		if (!count)
			return;
		told[worst] = true;
		cli_detail("%" PRIu64 " cut short: %s (%s)", count, outcome_explanation(worst),
			   outcome_name(worst));
	}
}

struct event_wording {
	const char *name, *why_none, *remedy;
};

static const struct event_wording *wording_of(const char *event)
{
	static const struct event_wording known[] = {
		{ EVENT_CPU_CLOCK, "the target was not on a CPU when any was due", "a lower -F" },
		{ "off-cpu", "the target never left a CPU", "fewer threads (-t)" },
		{ EVENT_WALL, "the target neither waited nor ran for a period",
		  "fewer threads (-t)" },
		{ "alloc", "the target allocated too little, or not through a known allocator",
		  "a larger --alloc-interval" },
	};
	static const struct event_wording other = { NULL, "the event did not occur in the target",
						    "a larger -c" };

	for (size_t i = 0; i < ARRAY_COUNT(known); i++)
		if (!strcmp(event, known[i].name))
			return &known[i];
	return &other;
}

static const struct event_wording *first_wording(const struct event_options *events)
{
	return wording_of(events->count ? events->names[0] : EVENT_CPU_CLOCK);
}

/* Any of the events may be the busy one, so each different remedy is given. */
static void list_remedies(const struct event_options *events, char *text, size_t size)
{
	snprintf(text, size, "%s", first_wording(events)->remedy);
	for (size_t i = 1; i < events->count; i++) {
		const char *remedy = wording_of(events->names[i])->remedy;
		size_t length = strlen(text);

		if (!strstr(text, remedy))
			snprintf(text + length, size - length, " or %s", remedy);
	}
}

static void print_losses(const struct recorder_stats *stats, const struct event_options *events)
{
	char remedies[128];

	list_remedies(events, remedies, sizeof remedies);
	if (stats->lost)
		cli_detail("samples were lost because they came faster than they could be read; "
			   "try %s",
			   remedies);
	/* Only perf's events are throttled, and of wall that is the clock. */
	if (stats->throttled)
		cli_detail("the kernel throttled sampling %" PRIu64 " time%s; try a lower -F%s",
			   stats->throttled, plural(stats->throttled),
			   strstr(remedies, " -c") ? " or a larger -c" : "");
	if (stats->missing_managed)
		cli_detail("%" PRIu64 " with managed frames that could not be captured",
			   stats->missing_managed);
	if (stats->lost_records)
		cli_detail("%" PRIu64 " record%s of mappings and processes lost",
			   stats->lost_records, plural(stats->lost_records));
}

/* Every task ends with part of a period left over, which is not worth a line. */
static void print_unsampled(const struct recorder_stats *stats)
{
	if (stats->unsampled_time < 10 * MILLISECOND ||
	    stats->unsampled_time < stats->counted_time / 50)
		return;
	cli_detail("%.2f s of CPU time (%.1f%%) went unsampled: %stasks shorter than a period",
		   seconds(stats->unsampled_time),
		   percent(stats->unsampled_time, stats->counted_time),
		   stats->misses_kernel_time ? "time in the kernel, and " : "");
}

void summary_print(const struct recorder_stats *stats, const struct event_options *events,
		   const struct profile *profile, uint64_t elapsed,
		   const struct record_outputs *outputs)
{
	if (stats->samples || stats->lost)
		cli_note("%" PRIu64
			 " sample%s in %.2f s: %.1f%% whole, %.1f%% walked in the kernel, "
			 "%" PRIu64 " lost",
			 stats->samples, plural(stats->samples), seconds(elapsed),
			 percent(stats->whole, stats->samples),
			 percent(stats->walked_in_kernel, stats->samples), stats->lost);
	else if (elapsed)
		cli_note("0 samples in %.2f s: %s", seconds(elapsed),
			 events->count > 1 ? "none of the events occurred in the target"
					   : first_wording(events)->why_none);
	else
		cli_note("0 samples: the recording ended before --delay was over");
	print_truncations(stats);
	print_losses(stats, events);
	print_unsampled(stats);
	names_print_missing(profile);
	VECTOR_EACH(output, &outputs->list)
		if (output->saved)
			cli_detail("wrote %s", output->file.path);
}
