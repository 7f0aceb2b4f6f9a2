/* What the function of a DWARF entry is called. Each name is worked out once. */
#pragma once

#include <elfutils/libdw.h>

#include "base/intern.h"
#include "base/map.h"

/* All zero is empty. */
struct function_names {
	struct map by_origin; /* To the numbers in `texts` of both names. */
	struct intern texts;
};

void function_names_deinit(struct function_names *names);

/*
 * `name` is in the short form, and "" if there is none. `linkage_name` is the mangled name, or
 * failing that the name with its template arguments; NULL where it is `name`. Both last as long as
 * `names`.
 */
MUST_CHECK struct error *function_names_get(struct function_names *names, Dwarf_Die *die,
					    const char **name, const char **linkage_name);
