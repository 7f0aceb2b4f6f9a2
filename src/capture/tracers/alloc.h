/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* What the two halves of the allocation tracer share. */
#pragma once

#include "capture/bpf/shared.h"

#define ALLOC_SETTING_SECTION ".rodata.own"
#define ALLOC_SWITCH_SECTION ".data.switch"
#define ALLOC_COUNTERS_SECTION ".data.own"

/* How a function takes its arguments and gives its result. This is a probe's cookie. */
enum alloc_shape {
	SHAPE_NONE,
	SHAPE_MALLOC,
	SHAPE_NEW, /* As malloc, but it may throw. */
	SHAPE_CALLOC,
	SHAPE_MEMALIGN,
	SHAPE_POSIX_MEMALIGN,
	SHAPE_REALLOC,
	SHAPE_REALLOCARRAY,
	SHAPE_XALLOCX,
	SHAPE_MMAP,
	SHAPE_MREMAP,
	/* Nothing waits for the rest to return. */
	SHAPE_MUNMAP,
	SHAPE_FREE,
	SHAPE_THROW,
};

enum {
	/* In a cookie: the function has no uretprobe, but a probe on each return instruction. */
	ALLOC_KEEPS_RETURN_ADDRESS = 0x100,
	ALLOC_MOST_CALLS = 16384,    /* Threads that are inside an allocator at one time. */
	ALLOC_MOST_WATCHED = 1 << 18 /* Sampled blocks, beyond which every free is sent. */
};

struct alloc_setting {
	uint64_t interval;
	uint32_t page_size, own_pid;
	uint64_t finds_leaks;
};

struct alloc_counters {
	uint64_t missed_calls, lost_messages;
	uint64_t sends_every_free;
};

enum alloc_news {
	NEWS_RELEASED,
	/* A call may move the memory, so another thread may get its address before the return. */
	NEWS_LIFTED,
	NEWS_ALLOCATED, /* What the thread had lifted is gone. */
	NEWS_FAILED,	/* What the thread had lifted is back. */
};

enum alloc_memory {
	MEMORY_BLOCK,
	MEMORY_MAPPING,
	MEMORY_REMAPPING, /* It counts only if it was anonymous. */
};

struct alloc_message {
	struct record_header header;
	uint64_t space; /* Differs for each process, and after each exec. */
	uint32_t tid;
	uint16_t news, memory;
	uint64_t address;
	uint64_t bytes; /* Of a sampled block: those that it stands for. */
	/* Only for NEWS_ALLOCATED. */
	uint64_t objects, stack;
};
