/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * A thread of Go's has up to three stacks, and a walk can need them all. A process's first samples
 * are deferred before anything is known of it, so such a thread is recognised by its structures:
 * it has a `g` in its TLS or in a register, whose `m` begins with a `g` that points back to it.
 */
#pragma once

#include "capture/bpf/pages.h"
#include "walk/runtimes/golang_layout.h"

enum {
	GO_M_CURG = 0xb8, /* From Go 1.25. Before that it is the next word. */
	GO_HEAD_BYTES = 256,
	GO_BLIND_BYTES = 64 * WALK_WINDOW, /* Where a stack's pointer is not at hand. */
};

/* 0 if it cannot be read. */
static __always_inline uint64_t go_word(struct scratch *scratch, uint64_t address)
{
	bpf_probe_read_user(&scratch->walk.value, 8, (const void *)address);
	return scratch->walk.value;
}

static __always_inline uint64_t go_blind_start(uint64_t bottom, uint64_t top)
{
	return top - bottom > GO_BLIND_BYTES ? top - GO_BLIND_BYTES : bottom;
}

/* Sends the stack of the goroutine that `m` runs, if any. Gives whether the walk stands on it. */
static __always_inline bool send_goroutine(struct scratch *scratch, uint64_t m)
{
	uint64_t g = go_word(scratch, m + GO_M_CURG), sp, bottom, top;

	if (!g || go_word(scratch, g + GOLANG_G_M) != m)
		g = go_word(scratch, m + GO_M_CURG + 8);
	if (!g || go_word(scratch, g + GOLANG_G_M) != m)
		return false;
	send_pages(scratch, g, g + GO_HEAD_BYTES);
	bottom = go_word(scratch, g + GOLANG_G_STACK_BOTTOM);
	top = go_word(scratch, g + GOLANG_G_STACK_TOP);
	sp = scratch->walk.at.registers[NATIVE_SP];
	if (sp - bottom < top - bottom) {
		send_pages(scratch, NATIVE_HAS_LINK ? sp - NATIVE_RED_ZONE : sp, top);
		return true;
	}
	send_pages(scratch, go_blind_start(bottom, top), top);
	return false;
}

/* 0 unless `g` is one. */
static __always_inline uint64_t go_m_of(struct scratch *scratch, uint64_t g)
{
	uint64_t m = g ? go_word(scratch, g + GOLANG_G_M) : 0;

	return m && go_word(scratch, go_word(scratch, m) + GOLANG_G_M) == m ? m : 0;
}

/* Whether no C can lie above Go's frames. Without cgo, the TLS is part of the `m`, or unused. */
static __always_inline bool go_owns_thread(const struct scratch *scratch, uint64_t m)
{
	if (NATIVE_HAS_LINK)
		return !scratch->thread_pointer && !scratch->is_main_thread;
	return scratch->thread_pointer - m < GO_HEAD_BYTES;
}

/* Gives whether all that a walk can need has been sent. */
static __always_inline bool send_go_stacks(struct scratch *scratch)
{
	uint64_t slot =
		scratch->thread_pointer + (uint64_t)(NATIVE_HAS_LINK ? GOLANG_ARM64_TLS_G : -8);
	uint64_t g = go_word(scratch, slot), m = go_m_of(scratch, g), top, sp;

	if (m) {
		send_pages(scratch, slot, slot + 8);
	} else if (NATIVE_HAS_LINK) {
		g = scratch->walk.at.registers[GOLANG_ARM64_G % NATIVE_REGISTERS];
		m = go_m_of(scratch, g);
	}
	if (!m)
		return false;
	send_pages(scratch, g, g + GO_HEAD_BYTES);
	send_pages(scratch, m, m + GO_HEAD_BYTES);
	g = go_word(scratch, m);
	if (NATIVE_HAS_LINK) /* The step checks a `g` against the bounds of this one's stack. */
		send_pages(scratch, g, g + GO_HEAD_BYTES);
	sp = scratch->walk.at.registers[NATIVE_SP];
	if (go_owns_thread(scratch, m))
		top = go_word(scratch, g + GOLANG_G_STACK_TOP) + GO_HEAD_BYTES;
	else
		top = scratch->is_main_thread ? scratch->main_stack_top : scratch->thread_pointer;
	if (send_goroutine(scratch, m)) {
		sp = go_word(scratch, g + GOLANG_G_SAVED_SP);
	} else if (sp - scratch->signal_stack < scratch->signal_stack_size) {
		send_pages(scratch, NATIVE_HAS_LINK ? sp - NATIVE_RED_ZONE : sp,
			   scratch->signal_stack + scratch->signal_stack_size);
		sp = go_blind_start(go_word(scratch, g + GOLANG_G_STACK_BOTTOM), top);
	} else if (!is_below(sp, top)) {
		return false;
	}
	if (is_below(sp, top))
		send_pages(scratch, sp - NATIVE_RED_ZONE, top);
	return true;
}
