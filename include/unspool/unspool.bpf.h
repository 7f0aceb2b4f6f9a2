/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Whole stacks for a BPF program: unspool_get_stack() in place of bpf_get_stack().
 * Include this after <bpf/bpf_helpers.h>. The loader's side is in <unspool/unspool.h>.
 *
 * The walker is not in this header. libunspool loads it into a program array, and the call below
 * reaches it by a tail call, so a tool gains from a newer library without being built again.
 */
#pragma once

/* Flags. */
#define UNSPOOL_USER_ONLY 1U /* Leave out the kernel's frames. */

/*
 * The kernel lets a program array serve one kind of program: one type, and for tp_btf, fentry and
 * fexit, one place of attachment. For each further kind in an object, declare UNSPOOL_WALKER(name)
 * and call unspool_get_stack_with(name, ...).
 */
#define UNSPOOL_WALKER(name)                           \
	struct {                                       \
		__uint(type, BPF_MAP_TYPE_PROG_ARRAY); \
		__uint(max_entries, 16);               \
		__uint(key_size, sizeof(__u32));       \
		__uint(value_size, sizeof(__u32));     \
	} unspool_##name SEC(".maps")

UNSPOOL_WALKER(walker);

/*
 * Takes the stack of the current task, and gives an id that no other stack has. The id is 0 if the
 * task is not a target, or the stack was lost. `value` is any number, and arrives with the stack.
 *
 * The program must not be sleepable, and may use at most 224 bytes of its own stack.
 */
#define unspool_get_stack(context, flags) unspool_get_stack_with(walker, context, flags, 0)
#define unspool_get_stack_with(name, context, flags, value) \
	unspool_call_walker(&unspool_##name, context, flags, value)

/* The rest is how the call is made. Its layout never changes. */

struct unspool_call {
	__u64 value; /* On return, the id. */
	__u32 tid;
	__u16 flags, scratch;
};

/* A program can be preempted, so the tasks of one CPU use different places. */
#define UNSPOOL_CALLS 256

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, UNSPOOL_CALLS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct unspool_call));
} unspool_calls SEC(".maps");

static __always_inline volatile struct unspool_call *unspool_call_of(__u32 tid)
{
	__u32 key = tid % UNSPOOL_CALLS;

	return bpf_map_lookup_elem(&unspool_calls, &key);
}

/* A tail call from a function replaces only that function, and so returns to its caller. */
static __attribute__((noinline, unused)) int unspool_enter(void *context, void *walker)
{
	int result = 0;

	bpf_tail_call(context, walker, 0);
	/* The verifier wants a result, and clang would drop one that it knows or nobody uses. */
	__asm__ volatile("" : "+r"(result));
	return result;
}

static __always_inline __u64 unspool_call_walker(void *walker, void *context, __u16 flags,
						 __u64 value)
{
	__u32 tid = (__u32)bpf_get_current_pid_tgid();
	volatile struct unspool_call *call = unspool_call_of(tid);
	struct unspool_call interrupted;
	__u64 id;

	if (!call)
		return 0;
	interrupted = (struct unspool_call){ call->value, call->tid, call->flags, call->scratch };
	call->tid = tid;
	call->value = value;
	call->flags = flags;
	call->scratch = 0;
	__asm__ volatile("" : : "r"(unspool_enter(context, walker)) : "memory");
	id = call->tid == tid && call->scratch ? call->value : 0;
	call->value = interrupted.value;
	call->flags = interrupted.flags;
	call->scratch = interrupted.scratch;
	call->tid = interrupted.tid;
	return id;
}
