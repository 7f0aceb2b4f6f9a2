#include "cli/record/summary.h"

#include <inttypes.h>

#include "base/clock.h"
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

static void print_losses(const struct recorder_stats *stats)
{
	if (stats->lost)
		cli_detail("samples were lost because they came faster than they could be read; "
			   "try a lower -F");
	if (stats->throttled)
		cli_detail("the kernel throttled sampling %" PRIu64 " time%s; try a lower -F",
			   stats->throttled, plural(stats->throttled));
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

void summary_print(const struct recorder_stats *stats, const struct profile *profile,
		   uint64_t elapsed, const struct record_outputs *outputs)
{
	if (stats->samples || stats->lost)
		cli_note("%" PRIu64
			 " sample%s in %.2f s: %.1f%% whole, %.1f%% walked in the kernel, "
			 "%" PRIu64 " lost",
			 stats->samples, plural(stats->samples), seconds(elapsed),
			 percent(stats->whole, stats->samples),
			 percent(stats->walked_in_kernel, stats->samples), stats->lost);
	else if (elapsed)
		cli_note("0 samples in %.2f s: the target was not on a CPU when any was due",
			 seconds(elapsed));
	else
		cli_note("0 samples: the recording ended before --delay was over");
	print_truncations(stats);
	print_losses(stats);
	print_unsampled(stats);
	names_print_missing(profile);
	VECTOR_EACH(output, &outputs->list)
		if (output->saved)
			cli_detail("wrote %s", output->file.path);
}
