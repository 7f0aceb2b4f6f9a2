/* A program can name any file as its source, and root must not be made to print any. */
#pragma once

#include "base/error.h"

/* `program` is the path of the mapping whose frames name `path`. */
MUST_CHECK struct error *source_file_open(const char *program, const char *path, int *fd);
