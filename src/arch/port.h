/* What each architecture supplies for instruction.h and idioms.h. Private to this folder. */
#pragma once

#include "arch/idioms.h"
#include "arch/instruction.h"

struct idioms {
	bool (*is_entry_stub)(struct bytes code);
	size_t (*signal_trampoline)(struct bytes code);
	int32_t (*signal_slot)(unsigned number);
	bool (*is_in_plt)(struct bytes code, int32_t *height);
	uint8_t probe_register;
	struct clone_convention clone;
};

extern const struct idioms x86_64_idioms, arm64_idioms;

bool x86_64_decode(struct bytes code, uint64_t address, struct instruction *instruction);
bool x86_64_format(struct bytes code, uint64_t address, char *text, size_t size);
bool arm64_decode(struct bytes code, uint64_t address, struct instruction *instruction);
bool arm64_format(struct bytes code, uint64_t address, char *text, size_t size);
