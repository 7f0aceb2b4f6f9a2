/*
 * Getting ready for a runtime before its first sample. Frames on the heap cannot be had
 * later, so a short script would otherwise lose most of them while programs and tables are made.
 */
#pragma once

#include "process/code.h"

/*
 * Guesses at the files that `command` will map. If they hold runtimes, it builds their tables, and
 * gives a bit for each runtime. A wrong guess costs only time. With `is_urgent`, as for probes
 * that fire faster than stacks can be deferred, it builds the commonest tables in any case.
 */
unsigned foresee_command(struct image_set *images, const char *command, bool is_urgent);

/* The same for a process that is running, whose files are known. */
unsigned foresee_process(const struct process_view *view, bool is_urgent);
