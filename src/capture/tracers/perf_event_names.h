/* perf's names for events: generic, cache, raw, and those that a PMU lists in sysfs. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>

#include "base/error.h"

/* Sets the type, the configs and what is excluded. Every error is one of usage. */
MUST_CHECK struct error *perf_event_parse(const char *event, struct perf_event_attr *attributes);

/* Whether what follows its colon is perf's modifiers, and not the name of a tracepoint. */
bool perf_event_has_modifiers(const char *event);
