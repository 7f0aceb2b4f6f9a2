/* The architecture whose programs this build can walk. Compiles for BPF and for the host. */
#pragma once

#define ALWAYS_INLINE inline __attribute__((always_inline))

/* What native_slot() gives: 0 unchanged, n saved at CFA - 8 - 8n, or this. */
enum {
	SLOT_LOST = 15
};

/* How far a function that keeps a frame pointer has come with its frame. */
enum frame_stage {
	STAGE_UNKNOWN,
	STAGE_NO_FRAME,
	STAGE_PUSHED
};

#if defined(__x86_64__) || defined(__TARGET_ARCH_x86)
#include "arch/x86_64/native.h"
#elif defined(__aarch64__) || defined(__TARGET_ARCH_arm64)
#include "arch/arm64/native.h"
#else
#error "the walker has no port to this architecture"
#endif
