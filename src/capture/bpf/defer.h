/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending the rest of a stack to user space. */
#pragma once

#include "capture/bpf/goroutine.h"

#define NANOSECONDS UINT64_C(1000000000)

static __always_inline void send_stack(struct scratch *scratch)
{
	const uint64_t blind = (uint64_t)DEFER_BLIND_PAGES * WALK_WINDOW;
	uint64_t sp = scratch->walk.at.registers[NATIVE_SP];
	uint64_t top = scratch->main_stack_top, thread_top = scratch->thread_pointer;

	if (is_below(sp, thread_top) || (!scratch->is_main_thread && !is_below(sp, top)))
		top = thread_top;
	if (scratch->shadow_top)
		send_pages(scratch, scratch->shadow_top - SHADOW_BYTES, scratch->shadow_top);
	if (send_go_stacks(scratch))
		return;
	if (sp - scratch->signal_stack < scratch->signal_stack_size) {
		/* The frames that the signal interrupted are on the thread's own stack. */
		send_pages(scratch, sp - NATIVE_RED_ZONE,
			   scratch->signal_stack + scratch->signal_stack_size);
		send_pages(scratch, top - 2 * blind, top);
	} else {
		send_pages(scratch, sp - NATIVE_RED_ZONE, is_below(sp, top) ? top : sp + blind);
	}
}

/*
 * Whole stacks may fill three quarters of the ring, and innermost frames an eighth more. The rest
 * is kept for finished samples.
 */
static __always_inline uint64_t pages_allowed(struct scratch *scratch)
{
	uint64_t used = bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA), pages;

	if (scratch->preface.sample.header.time - scratch->budget_time >=
	    DEFER_PERIOD_SECONDS * NANOSECONDS) {
		scratch->budget_time = scratch->preface.sample.header.time;
		scratch->budget_spent = 0;
	}
	if (scratch->budget_spent >= DEFER_BUDGET || used >= config.ring_size / 8 * 7)
		return 0;
	if (used >= config.ring_size / 4 * 3)
		return DEFER_FEW_PAGES;
	pages = (config.ring_size / 4 * 3 - used) / WALK_WINDOW + DEFER_FEW_PAGES;
	return pages < DEFER_MAX_PAGES ? pages : DEFER_MAX_PAGES;
}

/*
 * Sends what user space needs to go on from where the walk stands, and gives the sample's status.
 * The position goes even without the stack: it says which table the next sample will need.
 */
__noinline int defer(struct scratch *scratch)
{
	struct position_record *record;
	int status = OUTCOME_OVER_BUDGET;
	uint64_t allowed;

	WALK_REQUIRE(scratch);
	walk_detach(&scratch->walk);
	allowed = scratch->pages_left = pages_allowed(scratch);
	if (allowed) {
		send_stack(scratch);
		if (scratch->pages_left || allowed == DEFER_MAX_PAGES)
			status = WALK_DEFERRED;
	}
	record = bpf_ringbuf_reserve(&ring, sizeof *record, 0);
	if (!record)
		return OUTCOME_OVER_BUDGET;
	record->header = scratch->preface.sample.header;
	record->header.kind = RECORD_POSITION;
	record->position = scratch->walk.at;
	if (scratch->walk.has_managed)
		record->managed = scratch->walk.managed;
	else
		__builtin_memset(&record->managed, 0, sizeof record->managed);
	record->managed.thread_pointer = scratch->thread_pointer;
	record->shadow_top = scratch->shadow_top;
	record->hijacked.count = 0;
	if (scratch->walk.hijacked.count)
		bpf_probe_read_kernel(&record->hijacked, sizeof record->hijacked,
				      &scratch->walk.hijacked);
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return status;
}
