/* Code that the C libraries and linkers write, and that is known by its bytes. */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"

enum {
	LONGEST_IDIOM = 28
};

/* Whether `code` begins as a process's first instructions do. */
bool idiom_is_entry_stub(const struct arch *arch, struct bytes code);

/* The length of the rt_sigreturn trampoline that `code` begins with, or 0. */
size_t idiom_signal_trampoline(const struct arch *arch, struct bytes code);

/* A register's place in a signal frame, from the trampoline's SP. `register_count` is the PC. */
int32_t idiom_signal_slot(const struct arch *arch, unsigned number);

/*
 * Whether `code` begins with a part of a PLT that leaves by an indirect jump, and so gives no other
 * sign of its frame. If so, the CFA is `height` above the stack pointer there.
 */
bool idiom_is_in_plt(const struct arch *arch, struct bytes code, int32_t *height);

/* The register in which a stack probe is given the size of the frame, or NO_REGISTER. */
unsigned idiom_probe_register(const struct arch *arch);

/* How clone and clone3 are called. The new thread comes back with zero in `result`. */
struct clone_convention {
	uint8_t number, result, stack; /* Registers. */
	int32_t clone, clone3, exit;
};

struct clone_convention idiom_clone(const struct arch *arch);
