/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending the rest of a stack to user space. */
#pragma once

#include "capture/bpf/environment.h"

#define NANOSECONDS UINT64_C(1000000000)

/* What a hole counts against the budget: the fault takes as long as copying this much. */
enum {
	HOLE_COST = 1024
};

/*
 * Whether a page is absent, or all zero as in a large frame that was only probed. The walk is over,
 * so its window is free.
 */
__noinline int is_hole(struct walk *walk, uint64_t address)
{
	if (!walk || bpf_probe_read_user(walk->window, WALK_WINDOW, (const void *)address))
		return true;
	for (uint64_t line = 0; line < WALK_WINDOW; line += 64) {
		uint64_t offset = line;
		const uint64_t *words;

		/* Newer verifiers forget a loop counter's range, so it needs a mask. */
		OPAQUE(offset);
		words = (const void *)&walk->window[offset & (WALK_WINDOW - 64)];
		if (words[0] | words[1] | words[2] | words[3] | words[4] | words[5] | words[6] |
		    words[7])
			return false;
	}
	return true;
}

static long send_page(uint32_t index, struct scratch **context)
{
	struct scratch *scratch = *context;
	uint64_t address = scratch->copy_from + (uint64_t)index * WALK_WINDOW;
	struct page_record *record;

	if (is_hole(&scratch->walk, address)) {
		scratch->budget_spent += HOLE_COST;
		return 0;
	}
	record = bpf_ringbuf_reserve(&ring, sizeof *record, 0);
	if (!record)
		return 1;
	record->header = scratch->sample.header;
	record->header.kind = RECORD_PAGE;
	record->address = address;
	if (bpf_probe_read_user(record->bytes, WALK_WINDOW, (const void *)address))
		bpf_ringbuf_discard(record, BPF_RB_NO_WAKEUP);
	else
		bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	scratch->budget_spent += WALK_WINDOW;
	return --scratch->pages_left == 0;
}

/* Sends the pages that are present in [start, end), lowest first, as far as the limits allow. */
__noinline int send_pages(struct scratch *scratch, uint64_t start, uint64_t end)
{
	uint64_t pages;

	if (!scratch || !scratch->pages_left)
		return 0;
	scratch->copy_from = start - start % WALK_WINDOW;
	pages = (end - scratch->copy_from + WALK_WINDOW - 1) / WALK_WINDOW;
	bpf_loop(pages < DEFER_MAX_SCAN ? (uint32_t)pages : DEFER_MAX_SCAN, send_page, &scratch, 0);
	return 0;
}

static __always_inline bool is_below(uint64_t sp, uint64_t top)
{
	return top - sp <= (uint64_t)DEFER_MAX_SCAN * WALK_WINDOW;
}

static __always_inline void send_stack(struct scratch *scratch)
{
	const uint64_t blind = (uint64_t)DEFER_BLIND_PAGES * WALK_WINDOW;
	uint64_t sp = scratch->walk.at.registers[NATIVE_SP];
	uint64_t top = scratch->main_stack_top, thread_top = scratch->thread_pointer;

	if (is_below(sp, thread_top) || (!scratch->is_main_thread && !is_below(sp, top)))
		top = thread_top;
	scratch->pages_left = DEFER_MAX_PAGES;
	if (sp - scratch->signal_stack < scratch->signal_stack_size) {
		/* The frames that the signal interrupted are on the thread's own stack. */
		send_pages(scratch, sp - NATIVE_RED_ZONE,
			   scratch->signal_stack + scratch->signal_stack_size);
		send_pages(scratch, top - 2 * blind, top);
	} else {
		send_pages(scratch, sp - NATIVE_RED_ZONE, is_below(sp, top) ? top : sp + blind);
	}
}

static __always_inline bool has_budget(struct scratch *scratch)
{
	if (scratch->sample.header.time - scratch->budget_time >=
	    DEFER_PERIOD_SECONDS * NANOSECONDS) {
		scratch->budget_time = scratch->sample.header.time;
		scratch->budget_spent = 0;
	}
	/* The last quarter of the ring is kept for finished samples. */
	return scratch->budget_spent < DEFER_BUDGET &&
	       bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < config.ring_size / 4 * 3;
}

/*
 * Sends what user space needs to go on from where the walk stands, and gives the sample's status.
 * The position goes even without the stack: it says which table the next sample will need.
 */
__noinline int defer(struct scratch *scratch)
{
	struct position_record *record;
	int status = OUTCOME_OVER_BUDGET;

	WALK_REQUIRE(scratch);
	walk_detach(&scratch->walk);
	if (has_budget(scratch)) {
		send_stack(scratch);
		status = WALK_DEFERRED;
	}
	record = bpf_ringbuf_reserve(&ring, sizeof *record, 0);
	if (!record)
		return OUTCOME_OVER_BUDGET;
	record->header = scratch->sample.header;
	record->header.kind = RECORD_POSITION;
	record->position = scratch->walk.at;
	if (scratch->walk.has_managed)
		record->managed = scratch->walk.managed;
	else
		__builtin_memset(&record->managed, 0, sizeof record->managed);
	record->managed.thread_pointer = scratch->thread_pointer;
	bpf_ringbuf_submit(record, BPF_RB_NO_WAKEUP);
	return status;
}
