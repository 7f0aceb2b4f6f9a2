#include "cli/record/stats.h"

#include <inttypes.h>

#include "base/numbers.h"

static const char *const source_names[SOURCE_COUNT] = {
	[SOURCE_CFI] = "cfi",
	[SOURCE_SFRAME] = "sframe",
	[SOURCE_CODE] = "code",
	[SOURCE_FRAME_POINTER] = "frame_pointer",
};

static void write_member(FILE *stream, const char *key, uint64_t value, bool is_last)
{
	fprintf(stream, "    \"%s\": %" PRIu64 "%s\n", key, value, is_last ? "" : ",");
}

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
		{ "unsampled_time", stats->unsampled_time },
		{ "missing_managed", stats->missing_managed },
		{ "frames", stats->frames },
		{ "with_branches", stats->with_branches },
		{ "with_shadow_stack", stats->with_shadow_stack },
		{ "bridged", stats->bridged },
		{ "from_branches", stats->from_branches },
		{ "from_shadow_stack", stats->from_shadow_stack },
		{ "tables", stats->tables },
		{ "table_rows", stats->table_rows },
		{ "tables_evicted", stats->tables_evicted },
		{ "table_bytes", stats->table_bytes },
		{ "verified_instructions", stats->verified_instructions },
		{ "bpf_run_time", stats->bpf_run_time },
		{ "bpf_run_count", stats->bpf_run_count },
	};

	fprintf(stream, "{\n  \"engine\": \"%s\",\n",
		stats->engine == ENGINE_USER ? "user" : "bpf");
	for (size_t i = 0; i < ARRAY_COUNT(counters); i++)
		fprintf(stream, "  \"%s\": %" PRIu64 ",\n", counters[i].key, counters[i].value);
	fputs("  \"steps\": {\n", stream);
	for (enum rule_source source = 0; source < SOURCE_COUNT; source++)
		write_member(stream, source_names[source], stats->steps[source],
			     source + 1 == SOURCE_COUNT);
	fputs("  },\n  \"outcomes\": {\n", stream);
	for (enum outcome outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		write_member(stream, outcome_name(outcome), stats->outcomes[outcome],
			     outcome + 1 == OUTCOME_COUNT);
	fputs("  }\n}\n", stream);
}
