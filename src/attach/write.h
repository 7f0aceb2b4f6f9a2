/* Writes the file that a layout describes. */
#pragma once

#include "attach/layout.h"

/* `fd` is an empty regular file. `sframe` is encoded for the layout's address. */
MUST_CHECK struct error *write_layout(const struct elf_file *elf, const struct headers *old,
				      const struct layout *layout, const uint8_t *sframe, int fd);
