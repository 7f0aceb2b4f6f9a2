// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* Tells what a sample would say of a process's address space, without waiting for one. */
#include "capture/bpf/identity.h"
#include "capture/bpf/kernel.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct bpf_iter_meta {
	struct seq_file *seq;
} __attribute__((preserve_access_index));

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
} __attribute__((preserve_access_index));

SEC("iter/task")
int identify(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	struct task_identity identity;

	if (!task)
		return 0;
	identity = (struct task_identity){ BPF_CORE_READ(task, group_leader, start_time),
					   task->self_exec_id, (uint64_t)task->tgid };
	bpf_seq_write(context->meta->seq, &identity, sizeof identity);
	return 0;
}
