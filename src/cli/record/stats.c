#include "cli/record/stats.h"

#include <inttypes.h>

#include "base/numbers.h"

void record_stats_write(const struct recorder_stats *stats, FILE *stream)
{
	const struct {
		const char *key;
		uint64_t value;
	} counters[] = {
		{ "samples", stats->samples },
		{ "whole", stats->whole },
		{ "walked_in_kernel", stats->walked_in_kernel },
		{ "deferred", stats->deferred },
		{ "lost", stats->lost },
		{ "lost_records", stats->lost_records },
		{ "throttled", stats->throttled },
		{ "frames", stats->frames },
		{ "tables", stats->tables },
		{ "table_rows", stats->table_rows },
		{ "table_bytes", stats->table_bytes },
		{ "verified_instructions", stats->verified_instructions },
		{ "bpf_run_time", stats->bpf_run_time },
		{ "bpf_run_count", stats->bpf_run_count },
	};

	fputs("{\n", stream);
	for (size_t i = 0; i < ARRAY_COUNT(counters); i++)
		fprintf(stream, "  \"%s\": %" PRIu64 ",\n", counters[i].key, counters[i].value);
	fputs("  \"outcomes\": {\n", stream);
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		fprintf(stream, "    \"%s\": %" PRIu64 "%s\n", outcome_name(outcome),
			stats->outcomes[outcome], outcome + 1 < OUTCOME_COUNT ? "," : "");
	fputs("  }\n}\n", stream);
}
