/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The few kernel fields that we read. libbpf finds their offsets when it loads the programs. */
#pragma once

#include <linux/bpf.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

enum {
	PF_EXITING = 0x4,
	PF_KTHREAD = 0x200000,
	MAX_PID_NAMESPACE_LEVEL = 32,
};

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct ns_common {
	unsigned int inum;
};

struct pid_namespace {
	struct ns_common ns;
};

struct upid {
	int nr;
	struct pid_namespace *ns;
};

struct pid {
	unsigned int level;
	struct upid numbers[1];
};

struct kernfs_node {
	uint64_t id;
};

struct cgroup {
	struct kernfs_node *kn;
};

struct css_set {
	struct cgroup *dfl_cgrp;
};

struct return_instance {
	unsigned long stack, orig_ret_vaddr;
	struct return_instance *next;
};

struct uprobe_task {
	unsigned long vaddr, xol_vaddr;
	struct return_instance *return_instances;
};

struct xol_area {
	unsigned long vaddr;
};

struct uprobes_state {
	struct xol_area *xol_area;
};

struct mm_struct {
	unsigned long start_stack;
	struct uprobes_state uprobes_state;
};

struct thread_shstk {
	uint64_t base, size;
};

struct thread_struct {
#ifdef __TARGET_ARCH_arm64
	struct {
		unsigned long tp_value;
	} uw;
#else
	unsigned long fsbase;
#endif
	struct thread_shstk shstk;
};

struct task_struct {
	unsigned int flags;
	struct mm_struct *mm;
	unsigned in_execve : 1;
	int pid, tgid;
	struct task_struct *group_leader;
	struct pid *thread_pid;
	uint64_t start_time, self_exec_id;
	char comm[16];
	unsigned long sas_ss_sp, sas_ss_size;
	struct css_set *cgroups;
	struct uprobe_task *utask;
	struct thread_struct thread;
};

#pragma clang attribute pop

/* The C libraries put a thread's control block just above its stack. */
static __always_inline uint64_t task_thread_pointer(const struct task_struct *task)
{
#ifdef __TARGET_ARCH_arm64
	/* A process sets its first thread's itself. The kernel has it after the next switch. */
	return task->thread.uw.tp_value;
#else
	return task->thread.fsbase;
#endif
}

/* The end of its shadow stack, or 0. Where in that it stands, only the CPU knows. */
static __always_inline uint64_t task_shadow_top(const struct task_struct *task)
{
	if (!bpf_core_field_exists(task->thread.shstk))
		return 0;
	return task->thread.shstk.base + task->thread.shstk.size;
}
