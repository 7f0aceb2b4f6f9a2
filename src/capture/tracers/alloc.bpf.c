// SPDX-License-Identifier: MIT OR GPL-2.0-only
/*
 * Follows each thread's outermost call to an allocator: its stack is taken at the entry, and it
 * counts at the return. Releases need no such care, since to release twice changes nothing.
 */
#include <linux/mman.h>

#include "capture/bpf/tracer.h"
#include "capture/tracers/alloc.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

const volatile struct alloc_setting setting SEC(ALLOC_SETTING_SECTION) = { 0 };
/* Probes come and go one at a time, and a malloc without its free would be a leak. */
volatile uint64_t is_on SEC(ALLOC_SWITCH_SECTION) = 0;
struct alloc_counters tally SEC(ALLOC_COUNTERS_SECTION) = { 0 };

struct call {
	uint64_t pc, sp;
	uint64_t return_address; /* Only if no uretprobe has replaced it. */
	uint64_t size, stack;
	uint64_t pointer; /* The memory to resize, or where posix_memalign puts its result. */
	uint8_t shape;
	bool keeps_return_address, has_lifted;
};

struct block_key {
	uint64_t space, address;
};

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, ALLOC_MOST_CALLS);
	__type(key, uint32_t);
	__type(value, struct call);
} calls SEC(".maps");

/* The blocks that were sampled. It only spares user space the frees of all the others. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, struct block_key);
	__type(value, uint8_t);
} watched SEC(".maps");

static __always_inline uint64_t current_space(void)
{
	const struct task_struct *task = bpf_get_current_task_btf();

	return task->group_leader->start_time +
	       ((uint64_t)task->tgid << 32 ^ task->self_exec_id) * 0x9e3779b97f4a7c15ULL;
}

static __always_inline bool is_recorded(struct task_struct *task)
{
	/* We allocate to take in an allocation. */
	return is_on && is_target(task) && local_pid(task) != setting.own_pid;
}

static __always_inline void tell(struct alloc_message *message)
{
	message->space = current_space();
	message->tid = local_tid(bpf_get_current_task_btf());
	if (!send_message(message, sizeof *message))
		__sync_fetch_and_add(&tally.lost_messages, 1);
}

static __noinline int tell_of(enum alloc_news news, enum alloc_memory memory, uint64_t address,
			      uint64_t bytes)
{
	struct alloc_message message = { .news = (uint16_t)news,
					 .memory = (uint16_t)memory,
					 .address = address,
					 .bytes = bytes };

	tell(&message);
	return 0;
}

static __noinline int watch(uint64_t address)
{
	struct block_key key = { current_space(), address };
	uint8_t nothing = 0;

	if (setting.finds_leaks && !tally.sends_every_free &&
	    bpf_map_update_elem(&watched, &key, &nothing, BPF_ANY))
		tally.sends_every_free = true;
	return 0;
}

/* Whether user space may know the block. */
static __noinline bool unwatch(uint64_t address)
{
	struct block_key key = { current_space(), address };

	if (!setting.finds_leaks || !address)
		return false;
	if (tally.sends_every_free)
		return true;
	if (!bpf_map_lookup_elem(&watched, &key))
		return false;
	bpf_map_delete_elem(&watched, &key);
	return true;
}

static __always_inline void tell_of_unmapping(enum alloc_news news, uint64_t address, uint64_t size)
{
	uint64_t within_page = setting.page_size - 1;

	/* Otherwise the kernel will refuse. */
	if (!(address & within_page))
		tell_of(news, MEMORY_MAPPING, address, (size + within_page) & ~within_page);
}

static __always_inline uint64_t random_below(uint64_t limit)
{
	return ((uint64_t)bpf_get_prandom_u32() << 32 | bpf_get_prandom_u32()) % limit;
}

static __always_inline bool is_mapping(enum alloc_shape shape)
{
	return shape == SHAPE_MMAP || shape == SHAPE_MREMAP;
}

/* Mappings are few, and can be released in parts, so all are taken. */
static __always_inline bool stands_for_itself(const struct call *call)
{
	return call->size >= setting.interval || is_mapping(call->shape);
}

/* A call that was left by longjmp, or whose return was missed, must not hide later ones. */
static __always_inline bool is_inside(const struct call *outer, const struct native_frame *frame,
				      const struct task_struct *task)
{
	uint64_t return_address = 0;

	if (frame->sp > outer->sp || (frame->sp == outer->sp && frame->pc == outer->pc))
		return false;
	if (!outer->keeps_return_address)
		return BPF_CORE_READ(task, utask, return_instances);
	if (!NATIVE_CALL_PUSHES)
		return true;
	bpf_probe_read_user(&return_address, sizeof return_address, (const void *)outer->sp);
	return return_address == outer->return_address;
}

/* One that overflows will fail, and must not pass for a request to free. */
static __always_inline uint64_t product(uint64_t count, uint64_t size)
{
	return count && size ? count * size ?: 1 : 0;
}

/* False if the call allocates nothing. */
static __always_inline bool read_arguments(struct call *call, const struct native_frame *frame)
{
	uint64_t first = native_argument(frame, 0), second = native_argument(frame, 1);
	uint64_t third = native_argument(frame, 2), fourth = native_argument(frame, 3);

	/* The verifier refuses a read of the context at an offset that clang has computed. */
	__asm__ volatile("" : "+r"(first), "+r"(second), "+r"(third), "+r"(fourth));
	call->pointer = first;
	switch (call->shape) {
	case SHAPE_MALLOC:
	case SHAPE_NEW:
		call->size = first;
		return true;
	case SHAPE_CALLOC:
		call->size = product(first, second);
		return true;
	case SHAPE_REALLOCARRAY:
		call->size = product(second, third);
		return true;
	case SHAPE_POSIX_MEMALIGN:
	case SHAPE_MREMAP:
		call->size = third;
		return true;
	case SHAPE_MMAP:
		call->size = second;
		if (fourth & MAP_FIXED)
			tell_of_unmapping(NEWS_RELEASED, first, second);
		return fourth & MAP_ANONYMOUS && (uint32_t)third != PROT_NONE;
	default:
		call->size = second;
		return true;
	}
}

static __always_inline void lift(struct call *call, const struct native_frame *frame)
{
	if (call->shape == SHAPE_MREMAP) {
		bool keeps_old = native_argument(frame, 3) & MREMAP_DONTUNMAP;

		tell_of_unmapping(NEWS_LIFTED, call->pointer,
				  keeps_old ? 0 : native_argument(frame, 1));
		call->has_lifted = true;
	} else if (call->shape >= SHAPE_REALLOC && call->shape <= SHAPE_XALLOCX &&
		   unwatch(call->pointer)) {
		tell_of(NEWS_LIFTED, MEMORY_BLOCK, call->pointer, 0);
		call->has_lifted = true;
	}
}

SEC("uprobe")
int on_call(struct native_frame *frame)
{
	struct task_struct *task = bpf_get_current_task_btf();
	uint64_t cookie = bpf_get_attach_cookie(frame);
	struct call call = { frame->pc, frame->sp, .shape = (uint8_t)cookie,
			     .keeps_return_address = cookie & ALLOC_KEEPS_RETURN_ADDRESS };
	uint32_t tid = (uint32_t)task->pid;
	struct call *outer;

	if (!is_recorded(task) || !read_arguments(&call, frame))
		return 0;
	outer = bpf_map_lookup_elem(&calls, &tid);
	if (outer && is_inside(outer, frame, task)) {
		/* In a tail call, this function's uretprobe takes the outer one's return. */
		if (outer->sp == call.sp && !call.keeps_return_address)
			outer->keeps_return_address = false;
		return 0;
	}
	if (call.keeps_return_address)
		bpf_probe_read_user(&call.return_address, sizeof call.return_address,
				    (const void *)call.sp);
	lift(&call, frame);
	if (is_on_chosen_cpu() &&
	    (stands_for_itself(&call) || random_below(setting.interval) < call.size))
		call.stack = unspool_get_stack(frame, UNSPOOL_USER_ONLY);
	if (bpf_map_update_elem(&calls, &tid, &call, BPF_ANY))
		__sync_fetch_and_add(&tally.missed_calls, 1);
	return 0;
}

/* False if the call failed. */
static __always_inline bool read_result(const struct call *call, uint64_t result, uint64_t *address)
{
	*address = result;
	switch (call->shape) {
	case SHAPE_POSIX_MEMALIGN:
		return !(uint32_t)result &&
		       !bpf_probe_read_user(address, sizeof *address, (const void *)call->pointer);
	case SHAPE_XALLOCX:
		*address = call->pointer;
		return result >= call->size;
	case SHAPE_REALLOC:
	case SHAPE_REALLOCARRAY:
		return result || !call->size;
	case SHAPE_MMAP:
	case SHAPE_MREMAP:
		return result != UINT64_MAX;
	default:
		return result;
	}
}

static __always_inline void count(const struct call *call, uint64_t result)
{
	struct alloc_message message = { .news = NEWS_ALLOCATED, .objects = 1 };

	message.memory = call->shape == SHAPE_MMAP     ? MEMORY_MAPPING
			 : call->shape == SHAPE_MREMAP ? MEMORY_REMAPPING
						       : MEMORY_BLOCK;
	if (!read_result(call, result, &message.address)) {
		message.news = NEWS_FAILED;
		if (call->has_lifted && !is_mapping(call->shape))
			watch(call->pointer);
	} else if (call->stack && message.address) {
		message.stack = call->stack;
		message.bytes = call->size;
		if (!stands_for_itself(call)) {
			/* It had a chance of size / interval. Rounding by chance adds no bias. */
			message.bytes = setting.interval;
			message.objects =
				(setting.interval + random_below(call->size)) / call->size;
		}
		if (!is_mapping(call->shape))
			watch(message.address);
	}
	tell(&message);
}

/* `sp` is as it was on entry. Whichever function returns with it ends the call. */
static __always_inline int end_call(const struct native_frame *frame, uint64_t sp)
{
	uint32_t tid = (uint32_t)bpf_get_current_pid_tgid();
	const struct call *call = bpf_map_lookup_elem(&calls, &tid);

	if (!call || call->sp > sp)
		return 0;
	if (call->sp == sp && (call->stack || call->has_lifted))
		count(call, native_result(frame));
	bpf_map_delete_elem(&calls, &tid);
	return 0;
}

SEC("uretprobe")
int on_return(struct native_frame *frame)
{
	return end_call(frame, frame->sp - NATIVE_CALL_PUSHES);
}

SEC("uprobe")
int on_return_instruction(struct native_frame *frame)
{
	return end_call(frame, frame->sp);
}

SEC("uprobe")
int on_release(struct native_frame *frame)
{
	uint64_t shape = bpf_get_attach_cookie(frame), address = native_argument(frame, 0);
	struct task_struct *task = bpf_get_current_task_btf();
	uint32_t tid = (uint32_t)task->pid;

	if (!is_recorded(task))
		return 0;
	if (shape == SHAPE_THROW)
		bpf_map_delete_elem(&calls, &tid);
	else if (shape == SHAPE_MUNMAP)
		tell_of_unmapping(NEWS_RELEASED, address, native_argument(frame, 1));
	else if (unwatch(address))
		tell_of(NEWS_RELEASED, MEMORY_BLOCK, address, 0);
	return 0;
}
