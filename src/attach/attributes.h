/* A file's owner, mode and extended attributes: capabilities, ACLs and labels among them. */
#pragma once

#include <stdbool.h>
#include <sys/stat.h>

#include "base/error.h"

/*
 * Gives `to` those of `from`, whose status is `status`. Do it after the last write, which clears
 * privileges. It copies all that it can before it fails, but gives set-ID bits to no other owner.
 */
MUST_CHECK struct error *attributes_copy(int from, const struct stat *status, int to);

/* What vouches for the file's present bytes, such as "an IMA signature"; or NULL. */
const char *attributes_signature(int fd);
