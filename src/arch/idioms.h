/* Code that the C libraries and linkers write, and that is known by its bytes. */
#pragma once

#include "arch/arch.h"
#include "base/reader.h"

enum {
	LONGEST_IDIOM = 24
};

/* Whether `code` begins as a process's first instructions do. */
bool idiom_is_entry_stub(const struct arch *arch, struct bytes code);

/* The length of the rt_sigreturn trampoline that `code` begins with, or 0. */
size_t idiom_signal_trampoline(const struct arch *arch, struct bytes code);

/* Where a signal frame keeps a register, or for `register_count` the PC, from the trampoline's SP.
 */
int32_t idiom_signal_slot(const struct arch *arch, unsigned number);

/*
 * If `code` begins with a lazy PLT header's push and jump, how far above the stack pointer the CFA
 * is there; otherwise 0.
 */
int32_t idiom_plt_header(const struct arch *arch, struct bytes code);

/* The register in which a stack probe is given the size of the frame. */
unsigned idiom_probe_register(const struct arch *arch);

/* How clone and clone3 are called. The new thread comes back with zero in `result`. */
struct clone_convention {
	uint8_t number, result, stack; /* Registers. */
	int32_t clone, clone3;
};

struct clone_convention idiom_clone(const struct arch *arch);
