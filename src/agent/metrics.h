/* The agent's own counters, in Prometheus's text format. */
#pragma once

#include <stdio.h>

#include "agent/store.h"
#include "capture/recorder.h"

/*
 * `name` follows "unspool_agent_". One that ends in "_total" is a counter, and any other a gauge.
 */
void metrics_write_one(FILE *stream, const char *name, const char *help, double value);

void metrics_write_recorder(FILE *stream, const struct recorder_stats *stats);
void metrics_write_store(FILE *stream, const struct store *store);
/* The CPU time and the memory of this process. */
void metrics_write_process(FILE *stream);
