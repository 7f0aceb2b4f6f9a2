/* The architecture whose programs this build can walk. Compiles for BPF and for the host. */
#pragma once

#define ALWAYS_INLINE inline __attribute__((always_inline))

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "arch/x86_64/native.h"
#else
#error "the walker has no port to this architecture"
#endif
