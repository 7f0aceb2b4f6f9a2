/* The library functions that are known by name never to return. */
#pragma once

#include "base/map.h"
#include "elf/symbols.h"

/* Adds to the set `addresses` those that the file defines, and the GOT slots of its imports. */
MUST_CHECK struct error *fatal_functions_find(const struct elf_file *elf,
					      const struct elf_symbols *symbols,
					      struct map *addresses);
