/*
 * pprof has no field for a mapping's kind, so it rides in the file name. There it survives other
 * tools, which drop unknown fields and renumber mappings.
 */
#pragma once

#include "profile/profile.h"

/* What to write before `path`; "" where the path alone tells the kind. */
const char *pprof_kind_prefix(enum frame_kind kind, const char *path);

/* The kind of a mapping with this file name, and where in it the path starts. */
enum frame_kind pprof_kind_of_name(const char *name, const char **path);
