// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The program that takes each sample. */
#include "capture/bpf/begin.h"
#include "capture/bpf/finish.h"
#include "capture/bpf/follow.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

/* How struct bpf_perf_event_data begins. */
struct sample_context {
	struct native_frame interrupted;
};

/* A hardware event comes as an NMI, which nothing holds off. */
static __always_inline bool is_between_modes(const struct sample_context *context,
					     struct scratch *scratch, struct task_struct *task)
{
	/* The verifier allows arithmetic on a pointer only once it has been through a map. */
	volatile uint64_t *saved = &scratch->walk.value;

	*saved = (uint64_t)bpf_task_pt_regs(task);
	return native_is_between_modes(context->interrupted.sp, *saved);
}

SEC("perf_event")
int on_sample(struct sample_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	uint32_t cpu = bpf_get_smp_processor_id();
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &cpu);
	enum whereabouts where;

	if (!scratch)
		return 0;
	if (UNLIKELY(!is_described(scratch, task))) {
		if (!is_target(task))
			return 0;
		describe_task(scratch, task);
	}
	walk_prefetch(&scratch->walk);
	begin_sample(scratch, task, cpu);
	where = native_is_kernel_address(context->interrupted.pc) ? IN_KERNEL : IN_USER_CODE;
	if (config.with_branches && where == IN_KERNEL && is_between_modes(context, scratch, task))
		where = BETWEEN_MODES;
	return finish_sample(context, scratch, take_stack(context, scratch, task, where));
}
