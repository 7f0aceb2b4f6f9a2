/* SPDX-License-Identifier: MIT OR GPL-2.0-only */
/* The walker, run in the kernel. */
#pragma once

#include "capture/bpf/maps.h"

static ALWAYS_INLINE const uint32_t *table_page(const void *table, uint32_t number)
{
	return bpf_map_lookup_elem((void *)table, &number);
}

#include "walk/walker.h"

#ifdef THIS_HEADER
#include THIS_HEADER
#endif

static ALWAYS_INLINE uint64_t env_address_mask(void)
{
	return config.address_mask;
}

static ALWAYS_INLINE int env_unreadable(struct walk *walk)
{
	(void)walk;
	return OUTCOME_UNREADABLE;
}

static ALWAYS_INLINE uint64_t env_read(struct walk *walk, uint64_t address, void *into,
				       uint64_t size)
{
	(void)walk;
	return bpf_probe_read_user(into, (uint32_t)size, (const void *)address) ? 0 : size;
}

static ALWAYS_INLINE bool env_read_code(struct walk *walk, uint64_t address, void *into,
					uint64_t size)
{
	return env_read(walk, address, into, size);
}

/* User space may yet derive rows for a file. It cannot keep up with a JIT. */
static ALWAYS_INLINE int env_inspect_code(struct walk *walk, bool is_in_file)
{
	(void)walk;
	return is_in_file ? WALK_DEFERRED : WALK_UNDECIDED;
}

static ALWAYS_INLINE int env_in_doubt(struct walk *walk)
{
	(void)walk;
	return WALK_DEFERRED;
}

static ALWAYS_INLINE int env_step_runtime(struct walk *walk, uint64_t rule)
{
#ifdef THIS_RUNTIME
	if (walk->runtime == THIS_RUNTIME)
		return THIS_STEP(walk, rule);
#endif
	(void)walk;
	(void)rule;
	return WALK_FOREIGN;
}

static ALWAYS_INLINE bool env_read_heap(struct walk *walk, uint64_t address, void *into,
					uint64_t size)
{
	(void)walk;
	return !bpf_probe_read_user(into, (uint32_t)size, (const void *)address);
}

static ALWAYS_INLINE bool env_read_metadata(struct walk *walk, uint64_t address, void *into,
					    uint64_t size)
{
	return env_read_heap(walk, address, into, size);
}

__noinline int send_note(struct walk *walk, uint64_t size)
{
	struct note_record *record;

	if (!walk || size > RUNTIME_NOTE_BYTES)
		return false;
	record = (void *)(walk->note - sizeof *record);
	record->header = preface_of(walk)->sample.header;
	record->header.kind = RECORD_NOTE;
	record->runtime = walk->runtime;
	record->size = (uint32_t)size;
	return !bpf_ringbuf_output(&ring, record, sizeof *record + size, BPF_RB_NO_WAKEUP);
}

static ALWAYS_INLINE bool env_send_note(struct walk *walk, uint64_t size)
{
	return send_note(walk, size);
}

static ALWAYS_INLINE bool search_regions(struct walk *walk, uint64_t address)
{
	uint32_t key = walk->space; /* Linux 6.1 takes no key from a global function's argument. */
	const struct space *space = bpf_map_lookup_elem(&spaces, &key);
	uint64_t first = 0, count;

	if (!space || space->salt != walk->salt)
		return false;
	count = space->count;
	for (int round = 0; round < 7 && count > 1; round++) {
		uint64_t half = count / 2, middle = first + half;

		OPAQUE(middle);
		if (middle >= SPACE_REGIONS)
			return false;
		first += half & ~mask_if_negative(address - space->regions[middle].start);
		count -= half;
	}
	OPAQUE(first);
	if (first >= SPACE_REGIONS)
		return false;
	walk->region = space->regions[first];
	/* The map reuses the memory of a replaced value at once, even while we read it. */
	__asm__ volatile("" ::: "memory");
	if (space->salt != walk->salt || address - walk->region.start >= walk->region.size) {
		walk->region.size = 0;
		return false;
	}
	return true;
}

/* A stack goes to and fro between a few files. */
static ALWAYS_INLINE bool env_find_region(struct walk *walk, uint64_t address)
{
	struct preface *preface = preface_of(walk);

	if (UNLIKELY(preface->recent_salt != walk->salt)) {
		preface->recent_salt = walk->salt;
		for (int i = 0; i < RECENT_REGIONS; i++)
			preface->recent[i].size = 0;
	}
	for (int i = 0; i < RECENT_REGIONS; i++) {
		if (address - preface->recent[i].start < preface->recent[i].size) {
			walk->region = preface->recent[i];
			return true;
		}
	}
	if (!search_regions(walk, address))
		return false;
	preface->recent[preface->next_recent++ % RECENT_REGIONS] = walk->region;
	return true;
}

static ALWAYS_INLINE const void *env_table(struct walk *walk)
{
	uint32_t slot = walk->region.table;

	return bpf_map_lookup_elem(&tables, &slot);
}

static ALWAYS_INLINE int env_evaluate(struct walk *walk, uint64_t number, bool with_cfa)
{
	(void)walk;
	(void)number;
	(void)with_cfa;
	return WALK_DEFERRED;
}

static ALWAYS_INLINE void env_loop(struct walk *walk, uint32_t limit, env_loop_body body)
{
	bpf_loop(limit, body, &walk, 0);
}
