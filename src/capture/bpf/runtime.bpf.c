// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * The walker with the step of one runtime, built once for each. A walk is handed to this program at
 * the first frame that the runtime has claimed, so others pay nothing for it.
 */
#include "capture/bpf/finish.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

static __always_inline bool load_layout(struct walk *walk)
{
	struct layout_key key = { walk->space, walk->runtime };
	const struct layout *layout;

	if (walk->layout_tag == walk->salt + walk->runtime)
		return true;
	walk->layout_tag = 0;
	layout = bpf_map_lookup_elem(&layouts, &key);
	if (!layout || bpf_probe_read_kernel(walk->layout, sizeof walk->layout, layout->words) ||
	    layout->salt != walk->salt)
		return false;
	walk->layout_tag = walk->salt + walk->runtime;
	return true;
}

/* That of the walk in hand. */
static __always_inline struct scratch *find_scratch(void)
{
	uint32_t number = bpf_get_smp_processor_id();

	if (role.tracer) {
		uint32_t tid = (uint32_t)bpf_get_current_pid_tgid();
		volatile struct unspool_call *call = unspool_call_of(tid);

		number = call ? call->scratch : 0;
		if (!number || call->tid != tid)
			return NULL;
	}
	return bpf_map_lookup_elem(&scratches, &number);
}

SEC("perf_event")
int walk_runtime(void *context)
{
	struct scratch *scratch = find_scratch();

	if (!scratch)
		return 0;
	scratch->walk.managed.thread_pointer = scratch->thread_pointer;
	return finish_sample(context, scratch,
			     load_layout(&scratch->walk) ? walk_run(&scratch->walk)
							 : WALK_DEFERRED);
}
