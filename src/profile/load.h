/* Opening a saved profile, whatever tool wrote it. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

/* Reads pprof or folded stacks, gzipped or not, to the end of `stream`. The content tells which. */
MUST_CHECK struct error *profile_read(FILE *stream, struct profile **profile);

/* The same from a file, or from standard input for "-". Errors name it, and carry errno values. */
MUST_CHECK struct error *profile_load(const char *path, struct profile **profile);
