/* Profiles as gzipped pprof, by the conventions of docs/format.md. */
#pragma once

#include <stdio.h>

#include "profile/profile.h"

#define PPROF_FORMAT_VERSION 1
/* A comment made of this and a number gives the version. */
#define PPROF_VERSION_PREFIX "unspool format "

/* The most bytes that a file may inflate to. */
#define PPROF_SIZE_LIMIT ((size_t)1 << 30)

/* Writes what the samples use. The bytes do not depend on the order in which parts were added. */
MUST_CHECK struct error *pprof_write(const struct profile *profile, FILE *stream);

/* The same content, with the least effort at compression. */
MUST_CHECK struct error *pprof_write_quickly(const struct profile *profile, FILE *stream);

/* Reads pprof from any tool, already inflated. */
MUST_CHECK struct error *pprof_parse(struct bytes file, struct profile **profile);

/* Reads pprof from any tool, gzipped or not, to the end of `stream`. */
MUST_CHECK struct error *pprof_read(FILE *stream, struct profile **profile);
