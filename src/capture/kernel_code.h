/* Telling when /proc/kallsyms is worth reading again, which takes a tenth of a second. */
#pragma once

#include <stdint.h>

/* A number that changes when a module or a BPF program comes or goes, as far as we may see. */
uint64_t kernel_code_stamp(void);
