/*
 * Getting ready for a command's runtime before the command runs. Frames on the heap cannot be had
 * later, so a short script would otherwise lose most of them while programs and tables are made.
 */
#pragma once

#include "process/image.h"

/*
 * Guesses at the files that `command` will map. If they hold runtimes, it builds their tables, and
 * gives a bit for each runtime. A wrong guess costs only time.
 */
unsigned foresee_command(struct image_set *images, const char *command);
