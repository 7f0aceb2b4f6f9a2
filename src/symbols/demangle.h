/* C++ and Rust symbols as their programmers wrote them. */
#pragma once

#include "base/error.h"

enum demangle_form {
	/*
	 * "std::vector<>::push_back": no parameters, return type, ABI tags, template arguments or
	 * hashes. The suffix of a part or copy of a C++ function, such as ".cold", stays.
	 */
	DEMANGLE_SHORT,
	/* All that c++filt prints. */
	DEMANGLE_FULL,
};

/*
 * The caller frees `*name`. It is NULL if `symbol` is not mangled, is malformed, or would take
 * unreasonable time or space.
 */
MUST_CHECK struct error *demangle(const char *symbol, enum demangle_form form, char **name);
