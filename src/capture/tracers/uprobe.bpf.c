/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* Takes a stack at each Nth hit of a uprobe or a USDT probe. */
#include "capture/tracers/uprobe.h"
#include "capture/bpf/tracer.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct uprobe_setting setting SEC(".rodata.own");
uint64_t hits SEC(".data.own");

SEC("uprobe")
int on_hit(void *context)
{
	struct task_struct *task = bpf_get_current_task_btf();

	/* A probe in libc would otherwise feed on the work that it causes. */
	if (!is_target(task) || local_pid(task) == setting.own_pid || !is_on_chosen_cpu())
		return 0;
	if (setting.period == 1 || (__sync_fetch_and_add(&hits, 1) + 1) % setting.period == 0)
		unspool_get_stack(context, UNSPOOL_USER_ONLY);
	return 0;
}
