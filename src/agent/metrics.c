#include "agent/metrics.h"

#include <inttypes.h>
#include <string.h>

#include "base/clock.h"

#define PREFIX "unspool_agent_"

static void describe(FILE *stream, const char *name, const char *help)
{
	const char *ending = strrchr(name, '_');

	fprintf(stream, "# HELP " PREFIX "%s %s\n# TYPE " PREFIX "%s %s\n", name, help, name,
		ending && !strcmp(ending, "_total") ? "counter" : "gauge");
}

void metrics_write_one(FILE *stream, const char *name, const char *help, double value)
{
	describe(stream, name, help);
	fprintf(stream, PREFIX "%s %.15g\n", name, value);
}

void metrics_write_recorder(FILE *stream, const struct recorder_stats *stats)
{
	metrics_write_one(stream, "samples_total", "Samples taken.", (double)stats->samples);
	describe(stream, "truncated_samples_total", "Samples whose stack is not whole.");
	for (int outcome = 0; outcome < OUTCOME_COUNT; outcome++)
		if (outcome != OUTCOME_WHOLE)
			fprintf(stream,
				PREFIX "truncated_samples_total{reason=\"%s\"} %" PRIu64 "\n",
				outcome_name((enum outcome)outcome), stats->outcomes[outcome]);
	metrics_write_one(stream, "deferred_samples_total", "Samples finished in user space.",
			  (double)stats->deferred);
	metrics_write_one(stream, "lost_samples_total", "Samples dropped for lack of room.",
			  (double)stats->lost);
	metrics_write_one(stream, "lost_records_total",
			  "Records of mappings and processes dropped for lack of room.",
			  (double)stats->lost_records);
	metrics_write_one(stream, "tables_built_total", "Unwind tables built.",
			  (double)stats->tables);
	metrics_write_one(stream, "tables_evicted_total", "Unwind tables freed for --max-memory.",
			  (double)stats->tables_evicted);
	metrics_write_one(stream, "table_peak_bytes",
			  "The most kernel memory that has held unwind tables.",
			  (double)stats->table_bytes);
}

void metrics_write_store(FILE *stream, const struct store *store)
{
	const struct store_counters *counters = &store->counters;

	metrics_write_one(stream, "profiles_written_total", "Profiles saved.",
			  (double)counters->written);
	metrics_write_one(stream, "written_bytes_total", "Bytes of profiles saved.",
			  (double)counters->written_bytes);
	metrics_write_one(stream, "write_failures_total", "Times that saving failed.",
			  (double)counters->write_failures);
	metrics_write_one(stream, "profiles_waiting", "Profiles in memory that wait for the disk.",
			  (double)store->waiting.count);
	metrics_write_one(stream, "profiles_dropped_total", "Profiles that never reached the disk.",
			  (double)counters->dropped);
	metrics_write_one(stream, "profiles_deleted_total", "Profiles deleted for --max-size.",
			  (double)counters->deleted);
	metrics_write_one(stream, "directory_profiles", "Profiles in the directory.",
			  (double)store->archive.files.count);
	metrics_write_one(stream, "directory_bytes", "Bytes of profiles in the directory.",
			  (double)store_size(store));
}

static double resident_bytes(void)
{
	FILE *file = fopen("/proc/self/statm", "re");
	char line[128];
	const char *second = file && fgets(line, sizeof line, file) ? strchr(line, ' ') : NULL;

	if (file)
		fclose(file);
	return second ? strtod(second, NULL) * (double)sysconf(_SC_PAGESIZE) : 0;
}

void metrics_write_process(FILE *stream)
{
	metrics_write_one(stream, "cpu_seconds_total", "The agent's CPU time, without BPF.",
			  (double)clock_read(CLOCK_PROCESS_CPUTIME_ID) / (double)SECOND);
	metrics_write_one(stream, "resident_bytes", "The agent's resident memory.",
			  resident_bytes());
}
