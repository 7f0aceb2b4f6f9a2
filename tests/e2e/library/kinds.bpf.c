// SPDX-License-Identifier: MIT OR GPL-2.0-only
/* A program of each kind. Each sends the id of its stack, whose value is 7. */
#ifdef VMLINUX_H
#include VMLINUX_H
#else
#include <linux/bpf.h>
#endif

#include <bpf/bpf_helpers.h>
#include <unspool/unspool.bpf.h>

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 24);
} ids SEC(".maps");

#define PROGRAM(name, section, condition)                                                 \
	UNSPOOL_WALKER(name);                                                             \
	SEC(section)                                                                      \
	int on_##name(__u64 *context)                                                     \
	{                                                                                 \
		__u64 id = (condition) ? unspool_get_stack_with(name, context, 0, 7) : 0; \
                                                                                          \
		if (id)                                                                   \
			bpf_ringbuf_output(&ids, &id, sizeof id, 0);                      \
		return (section)[0] != 'f'; /* fentry must give 0. */                     \
	}

#define GETPPID 110

PROGRAM(tracepoint, "tracepoint/syscalls/sys_enter_getppid", 1)
PROGRAM(raw_tp, "raw_tp/sys_enter", context[1] == GETPPID)
PROGRAM(tp_btf, "tp_btf/sys_enter", context[1] == GETPPID)
PROGRAM(aimed, "tp_btf/to_be_chosen", context[1] == GETPPID)
PROGRAM(uprobe, "uprobe", 1)
PROGRAM(perf_event, "perf_event", 1)
PROGRAM(fentry, "fentry/__task_pid_nr_ns", 1)
PROGRAM(kprobe, "kprobe/__task_pid_nr_ns", 1)
