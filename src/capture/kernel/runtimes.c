#include "capture/kernel/runtimes.h"

#include <bpf/bpf.h>
#include <string.h>

#include "capture/bpf/shared.h"

void kernel_runtimes_publish(int layouts, const struct process *process, uint32_t global_pid)
{
	for (unsigned id = 0; runtime_of(id); id++) {
		const struct attached_runtime *attached = runtimes_find(process, id);
		struct layout_key key = { global_pid, id };
		struct layout layout = { .salt = process->salt };

		if (!attached)
			continue;
		memcpy(layout.words, attached->instance.layout, sizeof layout.words);
		/* Without it, the runtime's frames are deferred. */
		bpf_map_update_elem(layouts, &key, &layout, BPF_ANY);
	}
}

void kernel_runtimes_withdraw(int layouts, const struct process *process)
{
	for (unsigned id = 0; runtime_of(id); id++) {
		struct layout_key key = { process->global_pid, id };

		if (runtimes_find(process, id))
			bpf_map_delete_elem(layouts, &key);
	}
}
