/*
 * As a rule the kernel learns of a process through its first deferred stack, which lacks the frames
 * that a runtime keeps on its heap. A probe may fire only once, or a thousand times before that
 * stack is read, so a process with a runtime is made known beforehand.
 */
#pragma once

#include "capture/kernel/spaces.h"
#include "capture/sideband.h"

/* All zero is ready for use. */
struct introducer {
	struct bpf_object *object;
	bool has_failed;
};

void introducer_deinit(struct introducer *introducer);

/* Loads its program ahead of need. If that fails, processes are learnt of as usual. */
void introducer_prepare(struct introducer *introducer);

MUST_CHECK struct error *introduce(struct introducer *introducer, struct kernel_spaces *spaces,
				   struct sideband *sideband, const struct process_view *view);
