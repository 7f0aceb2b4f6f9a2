/* What a person is told during a recording, and after it. */
#pragma once

#include "cli/record/outputs.h"

void summary_show_progress(const struct recorder_stats *stats, uint64_t elapsed, bool shared);

/* `elapsed` is the time spent sampling: zero if that never began. */
void summary_print(const struct recorder_stats *stats, const struct event_options *events,
		   const struct profile *profile, uint64_t elapsed,
		   const struct record_outputs *outputs);
