/*
 * Where a dynamic loader, glibc's or musl's, would find libraries. Nothing is run. Where the choice
 * depends on the CPU, every candidate is listed.
 */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

struct path_list {
	VECTOR(char *) paths;
};

void path_list_deinit(struct path_list *list);

/* Adds a program, its loader, and all that is loaded with it in our environment. */
MUST_CHECK struct error *libraries_of_program(const char *path, struct path_list *list);

/* The real path of one that `program` itself names, or NULL. The caller frees it. */
char *library_needed_by(const char *program, const char *name);

/* Whether a user could mean this file name by `wanted`: libz.so.1 by libz.so, libz or z. */
bool library_name_matches(const char *name, const char *wanted);

/* Adds the installed libraries whose names match. `root_fd` is as in base/open.h. */
MUST_CHECK struct error *libraries_named(int root_fd, const char *wanted, struct path_list *list);
