/* Recognising the few instructions with which linkers and compilers pass a call on. */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"

enum {
	PLT_STUB_ALIGNMENT = 8,
	PLT_STUB_SIZE_MAX = 24,
};

struct plt_stub {
	uint64_t size;
	/* It jumps through this slot of the GOT; or if 0, has that PLT relocation resolved. */
	uint64_t slot;
	uint32_t relocation;
};

/* Whether `code`, which lies at `address`, starts with a PLT stub. */
bool stub_decode_plt(const struct arch *arch, struct bytes code, uint64_t address,
		     struct plt_stub *stub);

/* Whether `code`, which lies at `address`, does nothing but jump to a fixed target. */
bool stub_decode_jump(const struct arch *arch, struct bytes code, uint64_t address,
		      uint64_t *target);
