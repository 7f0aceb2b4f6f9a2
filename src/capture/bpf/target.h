/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Which tasks belong to the target. */
#pragma once

#include "capture/bpf/maps.h"

/* A task's id in our PID namespace, or 0 if it is outside. `pid` is its struct pid. */
__noinline uint32_t local_id(uint64_t pid)
{
	uint32_t level = BPF_CORE_READ((struct pid *)pid, level);
	uint64_t numbers = pid + bpf_core_field_offset(struct pid, numbers);

	for (uint32_t i = 1; i <= level && i <= MAX_PID_NAMESPACE_LEVEL; i++) {
		struct upid *number =
			(void *)(numbers + (uint64_t)i * bpf_core_type_size(struct upid));

		if (BPF_CORE_READ(number, ns, ns.inum) == config.pid_namespace)
			return (uint32_t)BPF_CORE_READ(number, nr);
	}
	return 0;
}

static __always_inline uint32_t local_tid(struct task_struct *task)
{
	if (!config.pid_namespace)
		return (uint32_t)task->pid;
	return local_id((uint64_t)BPF_CORE_READ(task, thread_pid));
}

static __always_inline uint32_t local_pid(struct task_struct *task)
{
	return config.pid_namespace ? local_tid(task->group_leader) : (uint32_t)task->tgid;
}

/* Forks add global ids. User space adds the ids that it knows, which may be local. */
static __always_inline bool is_followed(struct task_struct *task)
{
	bool by_thread = config.scope == SCOPE_THREADS;
	uint32_t key = (uint32_t)(by_thread ? task->pid : task->tgid);

	if (bpf_map_lookup_elem(&followed, &key))
		return true;
	if (!config.pid_namespace)
		return false;
	key = FOLLOWED_LOCAL_ID | (by_thread ? local_tid(task) : local_pid(task));
	return bpf_map_lookup_elem(&followed, &key);
}

static __always_inline bool is_target(struct task_struct *task)
{
	switch (config.scope) {
	case SCOPE_SYSTEM:
		return task->pid ? local_pid(task) != 0 : config.with_idle;
	case SCOPE_CGROUP:
		return task->pid && bpf_current_task_under_cgroup(&target_cgroup, 0) == 1 &&
		       local_pid(task);
	default:
		return is_followed(task);
	}
}
