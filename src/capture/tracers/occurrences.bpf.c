// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Takes stacks on a tracepoint or a perf event. Each stack's value is the occurrences it stands
 * for.
 */
#include "capture/bpf/tracer.h"
#include "capture/tracers/occurrences_shared.h"

#include <linux/bpf_perf_event.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct occurrences);
} occurrences SEC(".maps");

/* The kernel runs neither type of program inside another, so the count needs no atomics. */
static __always_inline void count(void *context, uint64_t more)
{
	uint32_t key = 0;
	struct occurrences *here = bpf_map_lookup_elem(&occurrences, &key);
	uint64_t value;

	if (!here || !here->period || !is_target(bpf_get_current_task_btf()))
		return;
	value = here->pending + more;
	here->pending = value < here->period ? value : 0;
	if (value >= here->period)
		unspool_get_stack_with(walker, context, 0, value);
}

SEC("tracepoint")
int on_tracepoint(void *context)
{
	count(context, 1);
	/* Zero would hide the event from every other tool's perf events. */
	return 1;
}

SEC("perf_event")
int on_perf_event(struct bpf_perf_event_data *context)
{
	count(context, context->sample_period);
	/* This only keeps a sample out of our own event's ring. */
	return 0;
}
