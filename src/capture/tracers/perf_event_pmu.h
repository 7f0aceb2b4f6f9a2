/* The events that a PMU describes in sysfs. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/error.h"
#include "base/spelling.h"

/* `terms` are joined by commas: a listed event, FIELD=NUMBER, or FIELD for 1. They are cut up. */
MUST_CHECK struct error *pmu_parse(const char *pmu, char *terms,
				   struct perf_event_attr *attributes);

/* Looks for an event by its name alone, in every PMU. The others are offered to `spelling`. */
MUST_CHECK struct error *pmu_find_event(struct spelling *spelling,
					struct perf_event_attr *attributes, bool *is_found);
