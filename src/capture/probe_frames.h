/* A stack that a probe took in the kernel ends in the probe's own frames, of no interest. */
#pragma once

#include "capture/collector.h"

/* The stack without those frames. Its kernel frames must have their names. */
uint32_t probe_frames_skip(const struct profile *profile, uint32_t stack);

/* Takes them off every sample but the CPU clock's, which may well have landed in a probe. */
MUST_CHECK struct error *probe_frames_remove(struct collector *collector);

/* A location that says what a task was waiting for. As a leaf, it outlasts the frames under it. */
MUST_CHECK struct error *probe_frames_add_state(struct profile *profile, const char *name,
						uint32_t *location);
