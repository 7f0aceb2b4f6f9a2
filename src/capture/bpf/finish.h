/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What every program does once its walk has stopped. */
#pragma once

#include "capture/bpf/defer.h"
#include "capture/bpf/hardware.h"

/* To wake the reader costs more than a walk, so it takes a miss, new names or a filling ring. */
static __always_inline uint64_t wakeup_flag(struct scratch *scratch, uint64_t size)
{
	const struct sample_record *sample = &scratch->preface.sample;

	if (scratch->walk.is_urgent ||
	    (sample->status == WALK_DEFERRED &&
	     sample->header.time - sample->identity.start_time >= config.waking_age))
		return BPF_RB_FORCE_WAKEUP;
	scratch->preface.unsignalled += sample->status == WALK_DEFERRED ? config.ring_size : size;
	if (scratch->preface.unsignalled < config.ring_size / 256)
		return BPF_RB_NO_WAKEUP;
	scratch->preface.unsignalled = 0;
	if (bpf_ringbuf_query(&ring, BPF_RB_AVAIL_DATA) < config.ring_size / 4)
		return BPF_RB_NO_WAKEUP;
	return BPF_RB_FORCE_WAKEUP;
}

/*
 * Tells the next program, or the probe, which scratch and which id this walk has. A task that
 * preempted us may have used the same place, so all of it is written, and at the last moment.
 */
static __always_inline void answer_probe(const struct scratch *scratch, uint64_t id)
{
	uint32_t tid = (uint32_t)bpf_get_current_pid_tgid();
	volatile struct unspool_call *call = unspool_call_of(tid);

	if (call) {
		call->tid = tid;
		call->value = id;
		call->scratch = (uint16_t)scratch->preface.sample.header.scratch;
	}
}

static __always_inline bool send_sample(struct scratch *scratch, uint32_t status)
{
	struct sample_record *sample = &scratch->preface.sample;
	uint64_t count = scratch->walk.count, size;

	sample->status = (uint16_t)status;
	sample->sources = scratch->walk.sources;
	if (count > WALK_MAX_FRAMES)
		return false;
	size = sizeof *sample + count * 8;
	return !bpf_ringbuf_output(&ring, sample, size, wakeup_flag(scratch, size));
}

static __always_inline int finish_sample(void *context, struct scratch *scratch, uint32_t status)
{
	bool is_sent;

	if (UNLIKELY(status == WALK_FOREIGN)) {
		if (role.tracer)
			answer_probe(scratch, 0);
		/* It returns only if that program is not loaded, or after too many such calls. */
		bpf_tail_call(context, &unspool_walker, 1 + scratch->walk.runtime);
	}
	if (UNLIKELY(status != OUTCOME_WHOLE)) {
		status = offer_hardware(context, scratch, status);
		if (status == WALK_FOREIGN || status == WALK_DEFERRED)
			status = (uint32_t)defer(scratch);
	}
	is_sent = send_sample(scratch, status);
	if (!is_sent)
		__sync_fetch_and_add(&counters.lost, 1);
	if (role.tracer) {
		answer_probe(scratch, is_sent ? scratch->preface.sample.id : 0);
		__sync_lock_test_and_set(&scratch->is_taken, 0);
	}
	return 0;
}
