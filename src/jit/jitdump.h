/* jit-PID.dump, as tools/perf/Documentation/jitdump-specification.txt in Linux lays it down. */
#pragma once

#include "jit/log.h"

/* How a file's times become ours. */
struct jit_clock {
	uint64_t now, ticks; /* Our monotonic clock and the CPU's counter, at one moment. */
	double tick_length;  /* In nanoseconds; 0 if it is not known. */
	int64_t offset;	     /* Of the writer's monotonic clock, in a time namespace. */
	uint64_t written_by; /* Stands for times that are on no known clock. */
};

/* All zero is the start of a file. */
struct jitdump {
	uint64_t offset; /* Of the next record. */
	bool counts_ticks, has_unknown_clock;
	struct map codes; /* From a code_index to its number in the log. */
	struct map lines; /* From the address of code that is yet to come to its lines. */
};

void jitdump_deinit(struct jitdump *dump);

/*
 * Adds the whole records of `data`, which starts at `dump->offset`, to `log`, and moves that offset
 * past them. After an error, the log holds what came before the damage.
 */
MUST_CHECK struct error *jitdump_parse(struct jitdump *dump, struct bytes data,
				       const struct jit_clock *clock, struct jit_log *log);
