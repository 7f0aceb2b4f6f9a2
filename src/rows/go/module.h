/* Finding Go's PC table in a file, however that was linked or stripped. */
#pragma once

#include "elf/file.h"
#include "rows/go/table.h"

struct go_module {
	struct go_table table; /* Has no functions if the file has no Go. */
	struct elf_data contents;
	uint64_t text_size, bytes_searched;
	uint64_t function_data; /* The address from which inline trees are counted. */
};

/* Quick for a file without Go. `module` starts as all zero. */
MUST_CHECK struct error *go_module_read(const struct elf_file *elf, struct go_module *module);
void go_module_deinit(struct go_module *module);
