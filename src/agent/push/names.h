/* The names of profiles, as a queue: the oldest is the last, and the cheapest to take. */
#pragma once

#include <stdbool.h>

#include "base/vector.h"

struct push_names {
	VECTOR(char *) list;
};

void push_names_deinit(struct push_names *names);

/* Newest first. The functions below need that order, and keep it. */
void push_names_sort(struct push_names *names);

bool push_names_has(const struct push_names *names, const char *name);
/* Adds a copy, unless the name is there. */
MUST_CHECK struct error *push_names_insert(struct push_names *names, const char *name);
/* False if it was not there. `name` may be the list's own, which is then freed. */
bool push_names_remove(struct push_names *names, const char *name);
