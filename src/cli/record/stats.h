/* The JSON that --stats writes. Its keys are a promise to users: see docs/record.md. */
#pragma once

#include <stdio.h>

#include "capture/recorder.h"

void record_stats_write(const struct recorder_stats *stats, FILE *stream);
