// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The walker that unspool_get_stack() reaches. It never looks into its context, so it can be loaded
 * as whatever type of program its caller is.
 */
#include "capture/bpf/begin.h"
#include "capture/bpf/finish.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* Gives the number of a scratch that is now the caller's, or 0. */
__noinline uint32_t take_scratch(void)
{
	uint32_t own = config.cpus + bpf_get_smp_processor_id();

	for (uint32_t i = 0; i <= SPARE_SCRATCHES; i++) {
		uint32_t number = i ? 2 * config.cpus + i - 1 : own;
		struct scratch *scratch = bpf_map_lookup_elem(&scratches, &number);

		if (scratch && !__sync_val_compare_and_swap(&scratch->is_taken, 0, 1))
			return number;
	}
	return 0;
}

SEC("perf_event")
int walk_for_probe(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	volatile struct unspool_call *call = unspool_call_of((uint32_t)task->pid);
	enum whereabouts where;
	struct scratch *scratch;
	uint32_t number;
	uint64_t value;

	if (!call || !is_target(task))
		return 0;
	value = call->value;
	where = call->flags & UNSPOOL_USER_ONLY ? ANYWHERE : IN_KERNEL;
	number = call->tid == (uint32_t)task->pid ? take_scratch() : 0;
	scratch = number ? bpf_map_lookup_elem(&scratches, &number) : NULL;
	if (!scratch) {
		__sync_fetch_and_add(&counters.lost, 1);
		return 0;
	}
	if (!is_described(scratch, task))
		describe_task(scratch, task);
	begin_sample(scratch, task, number);
	scratch->preface.sample.id = ++scratch->walks << 16 | number;
	scratch->preface.sample.value = value;
	return finish_sample(context, scratch, take_stack(context, scratch, task, where));
}
