/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What every program does once its walk has stopped. */
#pragma once

#include "capture/bpf/defer.h"

/* To wake the reader costs more than a walk, so it takes a miss, new names or a filling ring. */
static __always_inline uint64_t wakeup_flag(struct scratch *scratch, uint64_t size)
{
	if (scratch->sample.status == WALK_DEFERRED || scratch->walk.is_urgent)
		return BPF_RB_FORCE_WAKEUP;
	scratch->unsignalled += size;
	if (scratch->unsignalled < config.ring_size / 256)
		return BPF_RB_NO_WAKEUP;
	scratch->unsignalled = 0;
	if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < config.ring_size / 4)
		return BPF_RB_NO_WAKEUP;
	return BPF_RB_FORCE_WAKEUP;
}

static __always_inline int finish_sample(void *context, struct scratch *scratch, uint32_t status)
{
	struct sample_record *sample = &scratch->sample;
	uint64_t count, size;

	/* This returns only if that runtime's program is not loaded, or after too many such calls.
	 */
	if (status == WALK_FOREIGN)
		bpf_tail_call(context, &runtime_programs, scratch->walk.runtime);
	if (status == WALK_FOREIGN || status == WALK_DEFERRED)
		status = (uint32_t)defer(scratch);
	sample->status = (uint16_t)status;
	sample->sources = scratch->walk.sources;
	count = scratch->walk.count;
	if (count > WALK_MAX_FRAMES)
		return 0;
	size = sizeof *sample + count * 8;
	if (bpf_ringbuf_output(&ring, sample, size, wakeup_flag(scratch, size)))
		__sync_fetch_and_add(&counters.lost, 1);
	return 0;
}
