/* Choosing among several names for the same code. */
#pragma once

#include "elf/symbols.h"

/* Whether a programmer would sooner know the function as `symbol` than as `rival`. */
bool alias_is_better(const struct elf_symbol *symbol, const struct elf_symbol *rival);
