/* What each consumer needs of well-formed SFrame. Each gives the first need that is not met. */
#pragma once

#include "rows/sframe/locate.h"

/* The reader that is proposed for Linux, as of the patch series' 16th revision. */
MUST_CHECK struct error *sframe_suits_linux(const struct elf_file *elf,
					    const struct sframe_section *section);

/* backtrace() in glibc 2.42, configured with --enable-sframe. */
MUST_CHECK struct error *sframe_suits_glibc(const struct elf_file *elf,
					    const struct sframe_section *section);
