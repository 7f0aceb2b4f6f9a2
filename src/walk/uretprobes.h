/*
 * For a uretprobe, anyone's, the kernel puts its trampoline in place of a return address, and keeps
 * the true one. Part of walk/walker.h.
 */
#pragma once

#include "walk/registers.h"

static ALWAYS_INLINE bool is_trampoline(const struct walk *walk, uint64_t address)
{
	return walk->hijacked.count && address == walk->hijacked.trampoline;
}

static long restore_return(uint32_t index, struct walk **context)
{
	struct walk *walk = *context;
	const struct hijacked_return *entry = &walk->hijacked.returns[index % MOST_HIJACKED];

	if (entry->sp != walk->at.registers[NATIVE_SP])
		return 0;
	walk->at.frame = entry->address - 1;
	return 1;
}

/* A longjmp can leave stale entries, so they are matched by the stack pointer and not in order. */
static ALWAYS_INLINE void walk_pass_trampoline(struct walk *walk)
{
	if (is_trampoline(walk, walk->at.frame + 1))
		env_loop(walk, (uint32_t)walk->hijacked.count, restore_return);
}
