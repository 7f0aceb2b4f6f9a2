/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Keeping the set of target processes current. */
#pragma once

#include "capture/bpf/target.h"

static __always_inline void unfollow(struct task_struct *task)
{
	uint32_t key = (uint32_t)task->pid;

	if (bpf_map_lookup_elem(&followed, &key))
		bpf_map_delete_elem(&followed, &key);
	if (config.pid_namespace) {
		key = FOLLOWED_LOCAL_ID | local_tid(task);
		bpf_map_delete_elem(&followed, &key);
	}
}

SEC("tp_btf/sched_process_fork")
int on_fork(uint64_t *arguments)
{
	struct task_struct *parent = (void *)arguments[0], *child = (void *)arguments[1];
	uint32_t key = (uint32_t)child->pid;
	uint64_t start_time = child->start_time;

	/* Whoever had this id before is gone. */
	unfollow(child);
	if (config.with_children && child->pid == child->tgid && is_followed(parent) &&
	    bpf_map_update_elem(&followed, &key, &start_time, BPF_ANY))
		__sync_fetch_and_add(&counters.unfollowed, 1);
	return 0;
}

/* Later than exit, so that the time spent in tearing a process down is sampled too. */
SEC("tp_btf/sched_process_free")
int on_free(uint64_t *arguments)
{
	struct task_struct *task = (void *)arguments[0];
	uint32_t key = (uint32_t)task->pid;
	const uint64_t *start_time = bpf_map_lookup_elem(&followed, &key);

	if (start_time && *start_time == task->start_time)
		bpf_map_delete_elem(&followed, &key);
	return 0;
}
