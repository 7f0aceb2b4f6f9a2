/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Sending pages of the target's memory to user space. */
#pragma once

#include "capture/bpf/environment.h"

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
	record->header = scratch->preface.sample.header;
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
