// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* The program that takes each sample. */
#include "capture/bpf/begin.h"
#include "capture/bpf/finish.h"
#include "capture/bpf/follow.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(uint32_t));
	__uint(value_size, sizeof(struct lane));
} lanes SEC(".maps");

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

static __always_inline bool send_by_lane(struct scratch *scratch, uint32_t cpu)
{
	struct sample_record *sample = &scratch->preface.sample;
	struct lane *lane = bpf_map_lookup_elem(&lanes, &cpu);

	sample->status = OUTCOME_WHOLE;
	sample->sources = scratch->walk.sources;
	return lane && lane_put(lane, &scratch->preface.lane, (const uint64_t *)sample,
				sizeof *sample / 8 + scratch->walk.count);
}

SEC("perf_event")
int on_sample(struct sample_context *context)
{
	struct task_struct *task = bpf_get_current_task_btf();
	uint32_t cpu = bpf_get_smp_processor_id();
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &cpu);
	enum whereabouts where;
	uint32_t status;

	if (!scratch)
		return 0;
	walk_warm(&scratch->walk);
	if (UNLIKELY(!is_described(scratch, task))) {
		if (!is_target(task))
			return 0;
		describe_task(scratch, task);
	}
	begin_sample(scratch, task, cpu);
	cache_prefetch(&scratch->walk);
	where = native_is_kernel_address(context->interrupted.pc) ? IN_KERNEL : IN_USER_CODE;
	if (config.with_branches && where == IN_KERNEL && is_between_modes(context, scratch, task))
		where = BETWEEN_MODES;
	status = take_stack(context, scratch, task, where);
	if (LIKELY(status == OUTCOME_WHOLE && send_by_lane(scratch, cpu)))
		return 0;
	return finish_sample(context, scratch, status);
}
