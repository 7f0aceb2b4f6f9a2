/* What the tracers of tracepoints and of perf's events share: a program that counts occurrences. */
#pragma once

#include "capture/tracer.h"

struct occurrence_tracer {
	struct tracer tracer;
	uint32_t column;
	int program_fd;
};

/*
 * Adds the event's column, and loads the program of that name in occurrences.bpf.c. It takes a
 * stack once `period` of the target's occurrences have built up on a CPU.
 */
MUST_CHECK struct error *occurrences_set_up(struct occurrence_tracer *counting, const char *program,
					    const char *unit, uint64_t period);

MUST_CHECK struct error *occurrences_take_stack(struct tracer *tracer, const struct sample *sample,
						struct profile_sample stack);
