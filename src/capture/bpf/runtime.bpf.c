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

SEC("perf_event")
int walk_runtime(void *context)
{
	uint32_t cpu = bpf_get_smp_processor_id();
	struct scratch *scratch = bpf_map_lookup_elem(&scratches, &cpu);

	if (!scratch)
		return 0;
	scratch->walk.managed.thread_pointer = scratch->thread_pointer;
	return finish_sample(context, scratch,
			     load_layout(&scratch->walk) ? walk_run(&scratch->walk)
							 : WALK_DEFERRED);
}
