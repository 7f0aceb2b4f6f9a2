/*
 * Reading the BPF ring buffer. Unlike libbpf's reader, this one can move what is waiting to the
 * heap while an earlier record is still being handled.
 */
#pragma once

#include "base/reader.h"
#include "base/vector.h"

enum {
	SPILLED_SLOTS = 512
};

/* All zero is a ring that is not open. */
struct bpf_ring {
	uint64_t *consumed;
	const uint64_t *produced; /* The data follows, on the next page, and is mapped twice. */
	const uint8_t *data;
	size_t size;
	struct spilled *oldest, *newest;
	struct spilled_body *bodies[SPILLED_SLOTS]; /* The latest, by the address of their page. */
	size_t spilled_bytes;
	bool has_spilled_much;
	VECTOR(uint64_t) current;
};

MUST_CHECK struct error *bpf_ring_init(struct bpf_ring *ring, int fd, size_t size);
void bpf_ring_deinit(struct bpf_ring *ring);

/* The oldest record, good until the next call of this function; or no bytes. */
MUST_CHECK struct error *bpf_ring_take(struct bpf_ring *ring, struct bytes *record);

/* Makes room in the ring, for as long as the heap is not too full. */
void bpf_ring_spill(struct bpf_ring *ring);
