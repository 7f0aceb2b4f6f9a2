// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Takes a task's stack as it leaves the CPU, the last moment at which its memory can be read, and
 * says how long it was away when it comes back.
 */
#include "capture/tracers/off_cpu_kernel_stacks.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

enum {
	TASK_UNINTERRUPTIBLE = 0x2,
	TASK_STOPPED = 0x4,
	TASK_TRACED = 0x8,
	TASK_NOLOAD = 0x400, /* With the first: a kernel thread that has no work. */
	TASK_NEW = 0x800,
	DEEPEST_CGROUP = 64,
};

/* libbpf drops what follows the three underscores. */
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct thread_info___waiting {
	uint32_t cpu;
};

struct sched_entity___waiting {
	uint64_t sum_exec_runtime;
};

struct task_struct___waiting {
	struct sched_entity___waiting se;
	struct thread_info___waiting thread_info;
	unsigned int __state; /* NOLINT(bugprone-reserved-identifier): the kernel's name. */
	unsigned in_iowait : 1;
	int on_cpu;
};

struct cgroup_subsys_state___waiting {
	struct cgroup_subsys_state___waiting *parent;
};

struct bpf_iter_meta {
	struct seq_file *seq;
};

struct bpf_iter__task {
	struct bpf_iter_meta *meta;
	struct task_struct *task;
};

#pragma clang attribute pop

const volatile struct off_cpu_config own SEC(OFF_CPU_SECTION) = { 0 };
struct sleeper_record sleeper SEC(".data.own");

/*
 * By the task's address, since exec can change its id. Task storage would be quicker, but older
 * kernels allocate it in a way that is not safe under the scheduler's lock.
 */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, MOST_WAITING_TASKS);
	__type(key, uint64_t);
	__type(value, struct wait);
} waits SEC(".maps");

static __always_inline enum wait_state state_of(const struct task_struct___waiting *task)
{
	unsigned state = task->__state;

	if (!state)
		return WAIT_RUNNABLE;
	if (state & (TASK_STOPPED | TASK_TRACED))
		return WAIT_STOPPED;
	if (BPF_CORE_READ_BITFIELD_PROBED(task, in_iowait))
		return WAIT_IO;
	if ((state & (TASK_UNINTERRUPTIBLE | TASK_NOLOAD)) == TASK_UNINTERRUPTIBLE)
		return WAIT_UNINTERRUPTIBLE;
	return WAIT_SLEEPING;
}

static __always_inline void end_wait(struct wait *wait, uint64_t has_run)
{
	struct wait_message message = { .wait = *wait, .has_run = has_run };

	wait->id = 0;
	send_message(&message, sizeof message);
}

static __always_inline void begin_wait(void *context, struct task_struct *task, bool is_preempted)
{
	uint64_t key = (uint64_t)task, path;
	struct wait wait = { 0 }, *known;

	known = bpf_map_lookup_elem(&waits, &key);
	wait.cpu_time = ((const struct task_struct___waiting *)task)->se.sum_exec_runtime;
	/* If the switch to this task was missed, its CPU time says when that was. */
	if (known && known->id)
		end_wait(known, wait.cpu_time - known->cpu_time);
	if (task->flags & PF_EXITING) {
		if (known)
			bpf_map_delete_elem(&waits, &key);
		return;
	}
	if (!task->pid || !is_on_chosen_cpu() || !is_target(task))
		return;
	wait.since = bpf_ktime_get_ns();
	wait.state = is_preempted ? WAIT_RUNNABLE : state_of((void *)task);
	path = kernel_path(context, task, wait.state);
	wait.id = unspool_get_stack_with(walker, context, path ? UNSPOOL_USER_ONLY : 0, path);
	if (known)
		*known = wait;
	else if (bpf_map_update_elem(&waits, &key, &wait, BPF_ANY))
		__sync_fetch_and_add(&counters.lost, 1);
}

SEC("tp_btf/sched_switch")
int on_switch(uint64_t *arguments)
{
	uint64_t next = arguments[2];
	struct wait *wait;

	begin_wait(arguments, (void *)arguments[1], (uint8_t)arguments[0]);
	wait = bpf_map_lookup_elem(&waits, &next);
	if (wait && wait->id)
		end_wait(wait, 0);
	return 0;
}

/* sched_waking is earlier, but can come before the task has left its CPU. */
SEC("tp_btf/sched_wakeup")
int on_wakeup(const uint64_t *arguments)
{
	uint64_t key = arguments[0];
	struct wait *wait = bpf_map_lookup_elem(&waits, &key);

	if (wait && wait->id && !wait->woken)
		wait->woken = bpf_ktime_get_ns();
	return 0;
}

/* is_target() can tell the cgroup only of the current task. A cgroup begins with its own state. */
static __always_inline bool is_in_target_cgroup(struct task_struct *task)
{
	const struct cgroup_subsys_state___waiting *group =
		(const void *)BPF_CORE_READ(task, cgroups, dfl_cgrp);

	for (int depth = 0; group && depth < DEEPEST_CGROUP; depth++) {
		if (BPF_CORE_READ((const struct cgroup *)group, kn, id) == own.cgroup)
			return local_pid(task);
		group = BPF_CORE_READ(group, parent);
	}
	return false;
}

/* The field's size differs between kernels. */
static __always_inline bool is_running(const struct task_struct___waiting *task)
{
	return BPF_CORE_READ_BITFIELD_PROBED(task, on_cpu);
}

static __always_inline void describe_sleeper(struct task_struct *task)
{
	long size =
		bpf_get_task_stack(task, sleeper.kernel_frames, sizeof sleeper.kernel_frames, 0);

	sleeper.kernel_count = size > 0 ? (uint32_t)size / 8 : 0;
	sleeper.identity.start_time = task->group_leader->start_time;
	sleeper.identity.exec_id = task->self_exec_id;
	sleeper.cgroup = task->cgroups->dfl_cgrp->kn->id;
	sleeper.thread_pointer = task_thread_pointer(task);
	sleeper.main_stack_top = BPF_CORE_READ(task, mm, start_stack);
	sleeper.pid = local_pid(task);
	sleeper.tid = local_tid(task);
	bpf_probe_read_kernel(sleeper.comm, sizeof sleeper.comm, task->comm);
	bpf_probe_read_kernel(&sleeper.registers, sizeof sleeper.registers,
			      (const void *)bpf_task_pt_regs(task));
	sleeper.has_user_stack = !(task->flags & PF_KTHREAD) && sleeper.main_stack_top &&
				 sleeper.registers.pc &&
				 !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

/* Opens a wait for each target that is off the CPU, and that on_switch() has not seen leave. */
SEC("iter/task")
int list_sleepers(struct bpf_iter__task *context)
{
	struct task_struct *task = context->task;
	const struct task_struct___waiting *scheduled = (void *)task;
	uint64_t key = (uint64_t)task;
	struct wait wait = { 0 }, *known;

	if (!task || task->flags & PF_EXITING || is_running(scheduled) ||
	    scheduled->__state & TASK_NEW || !is_chosen_cpu(scheduled->thread_info.cpu))
		return 0;
	if (config.scope == SCOPE_CGROUP ? !is_in_target_cgroup(task) : !is_target(task))
		return 0;
	wait.id = SLEEPER_ID | (uint32_t)task->pid;
	wait.state = state_of((void *)task);
	wait.cpu_time = scheduled->se.sum_exec_runtime;
	/* When the reader's buffer is full, the same task comes a second time. */
	bpf_map_update_elem(&waits, &key, &wait, BPF_NOEXIST);
	known = bpf_map_lookup_elem(&waits, &key);
	if (!known || known->id != wait.id)
		return 0;
	if (is_running(scheduled)) {
		__sync_val_compare_and_swap(&known->id, wait.id, 0);
		return 0;
	}
	sleeper.key = key;
	sleeper.id = wait.id;
	describe_sleeper(task);
	bpf_seq_write(context->meta->seq, &sleeper, sizeof sleeper);
	return 0;
}
