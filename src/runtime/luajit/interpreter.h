/* Finding LuaJIT's interpreter in a file, and reading the VM's layout from its instructions. */
#pragma once

#include "elf/file.h"
#include "walk/runtimes/luajit_layout.h"

/*
 * Fills the zeroed `layout`, with the file's own addresses. Its size stays 0 if the file holds no
 * LuaJIT, and an error means one that cannot be read.
 */
MUST_CHECK struct error *luajit_read_layout(const struct elf_file *elf,
					    struct luajit_layout *layout);
