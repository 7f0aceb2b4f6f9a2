/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Undoing what uprobes, ours or anyone's, have done to a task's registers and stack. */
#pragma once

#include "capture/bpf/environment.h"

enum {
	STEPPED_BYTES = 16 /* The longest instruction, rounded up. */
};

/* `first` is a struct return_instance. */
__noinline int list_hijacked(struct walk *walk, uint64_t first)
{
	const struct return_instance *instance = (const void *)first;
	uint32_t count = 0;

	if (!walk)
		return 0;
	for (; instance && count < MOST_HIJACKED; count++) {
		uint32_t index = count;
		struct hijacked_return *entry;

		OPAQUE(index);
		entry = &walk->hijacked.returns[index % MOST_HIJACKED];
		entry->sp = BPF_CORE_READ(instance, stack) + NATIVE_CALL_PUSHES;
		entry->address = BPF_CORE_READ(instance, orig_ret_vaddr);
		instance = BPF_CORE_READ(instance, next);
	}
	walk->hijacked.count = count;
	return 0;
}

/* A task in the trampoline has as good as returned. */
static __always_inline void leave_trampoline(struct walk *walk)
{
	const struct hijacked_return *latest = &walk->hijacked.returns[0];
	uint64_t offset = frame_address(walk->at.frame) - walk->hijacked.trampoline;
	uint64_t sp = walk->at.registers[NATIVE_SP], pushed = native_trampoline_pushed(offset);

	if (offset >= NATIVE_TRAMPOLINE_BYTES)
		return;
	if (walk->hijacked.count && !native_trampoline_is_leaving(offset) &&
	    latest->sp - sp <= pushed) {
		walk->value = latest->address;
		sp = latest->sp;
	} else if (native_trampoline_has_called(offset) &&
		   !bpf_probe_read_user(&walk->value, 8, (const void *)(sp + pushed - 8)) &&
		   walk_follows_call(walk, walk->value) > 0) {
		sp += pushed;
	} else {
		return;
	}
	walk->at.registers[NATIVE_SP] = sp;
	walk->at.frame = walk->value - 1;
	walk->at.exact = false;
}

static __always_inline void undo_uprobes(struct walk *walk, struct task_struct *task,
					 const struct native_frame *frame, bool is_in_kernel)
{
	const struct uprobe_task *probed = bpf_core_field_exists(task->utask) ? task->utask : NULL;
	uint8_t before = 0;

	if (UNLIKELY(is_in_kernel) && native_may_follow_breakpoint(frame) &&
	    !bpf_probe_read_user(&before, 1, (const void *)(frame->pc - 1)) &&
	    before == NATIVE_BREAKPOINT)
		walk->at.frame--;
	if (LIKELY(!probed))
		return;
	/* The probed instruction is run from a copy. */
	if (probed->xol_vaddr && frame->pc - probed->xol_vaddr < STEPPED_BYTES)
		walk->at.frame = (probed->vaddr + frame->pc - probed->xol_vaddr) | FRAME_EXACT;
	list_hijacked(walk, (uint64_t)BPF_CORE_READ(probed, return_instances));
	walk->hijacked.trampoline = BPF_CORE_READ(task, mm, uprobes_state.xol_area, vaddr);
	if (walk->hijacked.trampoline)
		leave_trampoline(walk);
}
