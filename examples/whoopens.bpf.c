// SPDX-License-Identifier: MIT OR GPL-2.0-only
#include <asm/ptrace.h>
#include <asm/unistd.h>
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <unspool/unspool.bpf.h>

#include "whoopens.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 22);
} openings SEC(".maps");

SEC("tp_btf/sys_exit")
int on_return(__u64 *arguments)
{
	const struct pt_regs *registers = (void *)arguments[0];
	/* It is 0 for a task that is not the target, so the program needs no filter of its own. */
	__u64 stack = registers->orig_rax == __NR_openat
			      ? unspool_get_stack(arguments, UNSPOOL_USER_ONLY)
			      : 0;
	struct opening *opening = stack ? bpf_ringbuf_reserve(&openings, sizeof *opening, 0) : 0;

	if (!opening)
		return 0;
	opening->stack = stack;
	opening->result = (long)arguments[1];
	bpf_probe_read_user_str(opening->path, sizeof opening->path, (void *)registers->rsi);
	bpf_ringbuf_submit(opening, 0);
	return 0;
}
