/* Where a CPython keeps things. */
#pragma once

#include "elf/file.h"
#include "walk/runtimes/cpython_layout.h"

/* `runtime` is the address of _PyRuntime. The layout's addresses are the file's own. */
MUST_CHECK struct error *cpython_find_layout(const struct elf_file *elf, uint64_t runtime,
					     struct cpython_layout *layout);
