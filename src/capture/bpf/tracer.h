/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * What the program of a tracer is built from: is_target(), unspool_get_stack() and messages.
 * The maps and variables of capture/bpf/maps.h are the sampler's own, so a tracer keeps its
 * variables in sections of other names, such as .rodata.own and .data.own.
 */
#pragma once

#include "capture/bpf/target.h"

static __always_inline bool is_chosen_cpu(uint32_t cpu)
{
	return !(config.unchosen_cpus[cpu / 8 % sizeof config.unchosen_cpus] >> cpu % 8 & 1);
}

static __always_inline bool is_on_chosen_cpu(void)
{
	return is_chosen_cpu(bpf_get_smp_processor_id());
}

/*
 * `message` begins with a struct record_header, which this fills in. It reaches the tracer's
 * take_message() after every stack whose id it may hold. If it cannot, it counts as lost.
 */
static __always_inline bool send_message(void *message, uint32_t size)
{
	*(struct record_header *)message =
		(struct record_header){ RECORD_MESSAGE, (uint16_t)role.tracer, 0,
					bpf_ktime_get_ns() };
	if (!bpf_ringbuf_output(&ring, message, size, BPF_RB_NO_WAKEUP))
		return true;
	__sync_fetch_and_add(&counters.lost, 1);
	return false;
}
