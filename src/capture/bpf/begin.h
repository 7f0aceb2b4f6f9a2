/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* How the sampler and the probes begin a walk of the current task. */
#pragma once

#include "capture/bpf/environment.h"
#include "capture/bpf/target.h"
#include "capture/bpf/uprobes.h"

/* Sets the sample's identity, and gives the salt of its space; 0 if the kernel has none for it. */
static __always_inline uint64_t find_space(struct scratch *scratch, struct task_struct *task)
{
	struct sample_record *sample = &scratch->preface.sample;
	const struct space *space;

	sample->global_pid = scratch->walk.space = (uint32_t)task->tgid;
	sample->identity.start_time = task->group_leader->start_time;
	sample->identity.exec_id = task->self_exec_id;
	sample->serial = 0;
	space = bpf_map_lookup_elem(&spaces, &sample->global_pid);
	if (!space || space->identity.start_time != sample->identity.start_time ||
	    space->identity.exec_id != sample->identity.exec_id)
		return 0;
	sample->serial = space->serial;
	return space->salt;
}

/* Inside exec and exit, the saved registers do not belong to the memory that the task now has. */
static __always_inline bool has_user_stack(struct task_struct *task,
					   const struct native_frame *frame)
{
	/* The kernel's workers for a process, such as io_uring's, have a PC of zero. */
	return !(task->flags & (PF_KTHREAD | PF_EXITING)) && task->mm && frame->pc &&
	       !BPF_CORE_READ_BITFIELD_PROBED(task, in_execve);
}

/*
 * From Linux 5.19 until "mm: Fix copy_from_user_nofault()", hardened usercopy takes this lock to
 * check a destination in vmalloc memory, as maps and interrupt stacks are. If nobody holds it,
 * then the code that we interrupted does not.
 */
static __always_inline bool may_deadlock(void)
{
	uint32_t lock = 1;

	if (!config.vmap_lock)
		return false;
	bpf_probe_read_kernel(&lock, sizeof lock, (const void *)config.vmap_lock);
	return lock;
}

static __always_inline void describe_stacks(struct scratch *scratch, struct task_struct *task)
{
	scratch->main_stack_top = task->mm->start_stack;
	scratch->signal_stack = task->sas_ss_sp;
	scratch->signal_stack_size = task->sas_ss_size;
	scratch->thread_pointer = task_thread_pointer(task);
	scratch->is_main_thread = task->pid == task->tgid;
	scratch->shadow_top = task_shadow_top(task);
}

/* Changes when user space changes any space, and a few times a second besides. */
static __always_inline uint64_t stamp_of(const struct preface *last)
{
	return *(volatile uint64_t *)&counters.space_changes + (last->sample.header.time >> 28);
}

/* Whether this scratch's last walk was of the same task, and what it found out still holds. */
static __always_inline bool is_described(const struct scratch *scratch, struct task_struct *task)
{
	const struct preface *last = &scratch->preface;
	/* With no branch between them, these loads miss the cache together. */
	uint64_t difference = (last->task_start_time ^ task->start_time) |
			      (last->task_id ^ (uint32_t)task->pid) |
			      (last->sample.identity.exec_id ^ task->self_exec_id) |
			      (last->task_stamp ^ stamp_of(last));

	PREFETCH(task->comm[0]);
	if (bpf_core_field_exists(task->utask))
		PREFETCH(task->utask);
	OPAQUE(difference);
	return !difference && last->task_cgroups == (uint64_t)task->cgroups;
}

static __always_inline void describe_task(struct scratch *scratch, struct task_struct *task)
{
	struct preface *preface = &scratch->preface;

	preface->task_stamp = stamp_of(preface);
	preface->task_start_time = task->start_time;
	preface->task_id = (uint32_t)task->pid;
	preface->task_cgroups = (uint64_t)task->cgroups;
	preface->sample.pid = local_pid(task);
	preface->sample.tid = local_tid(task);
	preface->sample.cgroup = task->cgroups->dfl_cgrp->kn->id;
	scratch->walk.salt = find_space(scratch, task);
}

static __always_inline void begin_sample(struct scratch *scratch, struct task_struct *task,
					 uint32_t number)
{
	struct sample_record *sample = &scratch->preface.sample;

	sample->header = (struct record_header){ RECORD_SAMPLE, (uint16_t)role.tracer, number,
						 bpf_ktime_get_ns() };
	((uint64_t *)sample->comm)[0] = ((const uint64_t *)task->comm)[0];
	((uint64_t *)sample->comm)[1] = ((const uint64_t *)task->comm)[1];
}

enum whereabouts {
	IN_USER_CODE,
	IN_KERNEL,
	ANYWHERE,      /* Perhaps in the kernel, whose frames are not wanted. */
	BETWEEN_MODES, /* In the kernel, with the user's registers not all saved. */
};

static __always_inline bool is_at_signal_frame(struct walk *walk, const struct native_frame *frame)
{
	return env_read(walk, frame->sp + (uint64_t)NATIVE_SIGNAL_MARK, &walk->value, 8) &&
	       native_marks_signal(frame, walk->value);
}

/* Whether the stack is already a signal handler's, but the link register not yet. */
static __always_inline bool is_entering_handler(struct walk *walk, const struct native_frame *frame)
{
	return native_may_enter_handler(frame) && is_at_signal_frame(walk, frame) &&
	       env_read(walk, frame->sp + NATIVE_SIGNAL_LINK, &walk->value, 8) &&
	       walk->value == walk->at.registers[NATIVE_LINK] &&
	       !(env_read_code(walk, walk->value, &walk->code, 8) &&
		 native_follows_sigreturn(walk->code));
}

/* Goes back to what the signal interrupted, whose registers and PC its frame holds in order. */
static __always_inline bool place_before_signal(struct walk *walk, const struct native_frame *frame)
{
	uint64_t saved = frame->sp + NATIVE_SIGNAL_LINK - sizeof(uint64_t) * NATIVE_LINK;

	if (!env_read(walk, saved, walk->at.registers, sizeof walk->at.registers) ||
	    !env_read(walk, saved + sizeof walk->at.registers, &walk->value, 8))
		return false;
	walk->at.frame = frame_address(walk->value) | FRAME_EXACT;
	return true;
}

/* False if the registers are partly restored, and so belong to no frame. */
static __always_inline bool place_in_sigreturn(struct walk *walk, const struct native_frame *frame)
{
	if (!env_read_code(walk, frame->pc - 8, &walk->code, 8) ||
	    !native_follows_sigreturn(walk->code))
		return true;
	walk->at.frame--;
	/* The trampoline's rule needs only the stack pointer. */
	return native_is_as_called(frame) || is_at_signal_frame(walk, frame);
}

static __always_inline uint32_t take_stack(void *context, struct scratch *scratch,
					   struct task_struct *task, enum whereabouts where)
{
	const struct native_frame *frame = (const void *)bpf_task_pt_regs(task);
	struct walk *walk = &scratch->walk;
	uint32_t status;

	walk_begin(walk, 0, walk->salt);
	scratch->preface.sample.kernel_frames = 0;
	if (UNLIKELY(where == IN_KERNEL || where == BETWEEN_MODES)) {
		long size = bpf_get_stack(context, walk->frames, config.kernel_stack_limit * 8, 0);

		walk->count = walk->settled = size > 0 ? (uint64_t)size / 8 : 0;
		scratch->preface.sample.kernel_frames = (uint16_t)walk->count;
		if (walk->count >= config.kernel_stack_limit)
			return OUTCOME_KERNEL_LIMIT;
	}
	if (UNLIKELY(where != IN_USER_CODE)) {
		if (!has_user_stack(task, frame))
			return OUTCOME_WHOLE;
		if (where == BETWEEN_MODES)
			return OUTCOME_NO_REGISTER;
		if (may_deadlock())
			return OUTCOME_UNSAFE_KERNEL;
	}
	walk_position_of(frame, &walk->at);
	if (UNLIKELY(native_is_in_sigreturn(frame)) && !place_in_sigreturn(walk, frame))
		return OUTCOME_NO_REGISTER;
	if (UNLIKELY(native_is_32_bit(frame))) {
		walk_push(walk, 0, SOURCE_CFI);
		walk->sources = 0;
		return OUTCOME_COMPAT;
	}
	if (where != IN_USER_CODE && is_entering_handler(walk, frame) &&
	    !place_before_signal(walk, frame))
		return OUTCOME_UNREADABLE;
	undo_uprobes(walk, task, frame, where != IN_USER_CODE);
	status = walk->salt ? walk_run(walk) : WALK_DEFERRED;
	if (UNLIKELY(status != OUTCOME_WHOLE))
		describe_stacks(scratch, task);
	return status;
}
