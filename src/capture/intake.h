/* Takes samples in time order: finds each one's process, finishes its walk, and counts it. */
#pragma once

#include "capture/collector.h"
#include "capture/recorder.h"
#include "capture/sideband.h"
#include "runtime/last_seen.h"

struct intake {
	struct process_table processes;
	struct sideband sideband;
	struct collector collector;
	struct walker *walker;
	struct last_seen last_seen;
	struct recorder_stats stats;
	VECTOR(struct tracer *) tracers;
	bool is_continuous; /* As in the recorder's options. */
};

static inline struct tracer *intake_tracer(const struct intake *intake, uint32_t number)
{
	return intake->tracers.items[number - 1];
}

/*
 * `*process` is the one whose tables the walk needed, or NULL. It lasts until the next sweep of the
 * process table.
 */
MUST_CHECK struct error *intake_sample(struct intake *intake, const struct sample *sample,
				       struct process **process);
