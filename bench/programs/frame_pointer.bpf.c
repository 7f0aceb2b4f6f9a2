/* The least that a frame-pointer profiler can do for a sample: filter, walk, send. */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>

#include "frame_pointer.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct settings settings = { 0 };

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct sample);
} scratch SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 1 << 20);
} samples SEC(".maps");

static __u64 current_pid_tid(void)
{
	struct bpf_pidns_info ids;

	if (!settings.namespace_inode)
		return bpf_get_current_pid_tgid();
	bpf_get_ns_current_pid_tgid(settings.namespace_device, settings.namespace_inode, &ids,
				    sizeof ids);
	return (__u64)ids.tgid << 32 | ids.pid;
}

SEC("perf_event")
int take_sample(void *context)
{
	__u64 pid_tid = current_pid_tid();
	__u32 zero = 0;
	struct sample *sample;
	long size;

	if (pid_tid >> 32 != settings.pid)
		return 0;
	sample = bpf_map_lookup_elem(&scratch, &zero);
	if (!sample)
		return 0;
	sample->pid_tid = pid_tid;
	size = bpf_get_stack(context, sample->frames, sizeof sample->frames, BPF_F_USER_STACK);
	if (size < 0 || size > (long)sizeof sample->frames)
		return 0;
	bpf_ringbuf_output(&samples, sample, sizeof sample->pid_tid + size, BPF_RB_NO_WAKEUP);
	return 0;
}
