/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/*
 * Knowing a kernel stack again without unwinding it, which would be half the cost of a wait.
 *
 * Threads sleep by the same few paths. After one is unwound, each word of the stack that holds one
 * of its return addresses is noted. While those words are the same, so is the path. A stale copy of
 * an address is noted too, and can only cause a miss.
 */
#pragma once

#include "capture/bpf/tracer.h"
#include "capture/tracers/off_cpu_shared.h"

enum {
	PATH_BITS = 8,
	PATH_MARKS = 40,
	PATH_WORDS = 512,
	/* The probe's own frames, whose return addresses lie below the tracepoint's arguments. */
	PATH_UNSEEN_FRAMES = 4,
};

struct known_path {
	uint64_t id; /* 0 if there is none. */
	/* Kept apart, since a gap of random size lies under it in a system call. */
	uint64_t outermost;
	uint32_t count;
	uint16_t offsets[PATH_MARKS]; /* From the tracepoint's arguments. */
	uint64_t addresses[PATH_MARKS];
};

struct path_search {
	uint64_t base, top; /* Through a map, pointers become numbers to the verifier. */
	uint64_t next;	    /* The innermost frame that has not been found. */
	struct path_message message;
	uint64_t words[PATH_WORDS];
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1 << PATH_BITS);
	__type(key, uint32_t);
	__type(value, struct known_path);
} known_paths SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, uint32_t);
	__type(value, struct path_search);
} path_searches SEC(".maps");

static __always_inline uint64_t mix(uint64_t hash, uint64_t word)
{
	return (hash ^ hash >> 32 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
}

static __always_inline uint64_t kernel_word(uint64_t address)
{
	uint64_t word = 0;

	bpf_probe_read_kernel(&word, sizeof word, (const void *)address);
	return word;
}

__noinline int is_on_path(const struct known_path *path, uint64_t base, uint64_t top)
{
	if (!path || !path->id || kernel_word(top - 8) != path->outermost)
		return false;
	for (uint32_t i = 0; i < PATH_MARKS && i < path->count; i++)
		if (base + path->offsets[i] >= top ||
		    kernel_word(base + path->offsets[i]) != path->addresses[i])
			return false;
	return true;
}

/* Notes a word of the stack if it is one of the frames. False if there is no room. */
__noinline int mark_word(struct known_path *path, struct path_search *search, uint64_t index)
{
	uint64_t word, count;

	if (!path || !search || index >= PATH_WORDS)
		return false;
	word = search->words[index];
	if (word >> 32 != UINT32_MAX) /* All the kernel's code is in the top 2 GiB. */
		return true;
	for (uint64_t i = 0; i < PATH_FRAMES && i < search->message.count; i++) {
		if (search->message.frames[i] != word)
			continue;
		count = path->count;
		if (count >= PATH_MARKS)
			return false;
		path->offsets[count] = (uint16_t)(index * 8);
		path->addresses[count] = word;
		path->count++;
		count = search->next;
		if (count < PATH_FRAMES && search->message.frames[count] == word)
			search->next++;
		break;
	}
	return true;
}

/* Fails where a return address is not on the stack, as under a kretprobe. */
__noinline int learn_path(struct known_path *path, struct path_search *search)
{
	uint64_t size, last;

	if (!path || !search)
		return false;
	size = search->top - search->base;
	last = search->message.count - 1;
	path->count = 0;
	path->outermost = kernel_word(search->top - 8);
	if (size > sizeof search->words || last >= PATH_FRAMES || last <= PATH_UNSEEN_FRAMES ||
	    path->outermost != search->message.frames[last] ||
	    bpf_probe_read_kernel(search->words, (uint32_t)size, (const void *)search->base))
		return false;
	search->next = PATH_UNSEEN_FRAMES;
	for (uint64_t i = 0; i < PATH_WORDS && i * 8 < search->top - search->base; i++) {
		if (!mark_word(path, search, i))
			return false;
		if (search->next + 1 == search->message.count)
			return true;
	}
	return false;
}

/* Gives the id under which user space has the frames, or 0. */
__noinline uint64_t send_path(struct path_search *search)
{
	uint64_t id = 0;

	if (!search)
		return 0;
	for (uint32_t i = 0; i < PATH_FRAMES && i < search->message.count; i++)
		id = mix(id, search->message.frames[i]);
	search->message.id = id | 1;
	return send_message(&search->message, sizeof search->message) ? search->message.id : 0;
}

/* The id of the current kernel stack; 0 if it is too deep, and so left to the walker. */
static __always_inline uint64_t kernel_path(void *context, struct task_struct *task, uint64_t state)
{
	const struct native_frame *user = (const void *)bpf_task_pt_regs(task);
	uint64_t call = native_system_call(user), place = call == UINT64_MAX ? 0 : user->sp % 4096,
		 id;
	uint32_t first = 0, key = (uint32_t)(mix(mix(state, call), place) >> (64 - PATH_BITS));
	struct path_search *search = bpf_map_lookup_elem(&path_searches, &first);
	struct known_path *path = bpf_map_lookup_elem(&known_paths, &key);
	long size;

	if (!search || !path)
		return 0;
	search->base = (uint64_t)context;
	search->top = (uint64_t)user;
	__asm__ volatile("" : : : "memory");
	if (is_on_path(path, search->base, search->top))
		return path->id;
	size = bpf_get_stack(context, search->message.frames, sizeof search->message.frames, 0);
	search->message.count = size > 0 ? (uint64_t)size / 8 : PATH_FRAMES;
	if (search->message.count >= PATH_FRAMES ||
	    search->message.count >= config.kernel_stack_limit)
		return 0;
	id = send_path(search);
	path->id = learn_path(path, search) ? id : 0;
	return id;
}
