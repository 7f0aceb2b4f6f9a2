/* Opening perf events, and reading the ring buffer of one. */
#pragma once

#include <linux/perf_event.h>
#include <sys/types.h>

#include "base/reader.h"

/* As the system call, close-on-exec: a descriptor, or -1 and errno. */
int perf_open(struct perf_event_attr *attributes, pid_t task, int cpu, unsigned long flags);
int perf_open_in_group(struct perf_event_attr *attributes, pid_t task, int cpu, int leader,
		       unsigned long flags);

/* An event that counts nothing and needs no privilege, on the clock of base/clock.h. */
struct perf_event_attr perf_dummy_event(void);

/* All zero is a ring that is not open. */
struct perf_ring {
	int fd;
	struct perf_event_mmap_page *control;
	const uint8_t *data;
	size_t size;
	uint8_t *joined; /* Holds a record that wraps around the end. */
};

/* Takes `fd`, also on failure. `size` is a power of two, and at least a page is taken. */
MUST_CHECK struct error *perf_ring_init(struct perf_ring *ring, int fd, size_t size);
void perf_ring_deinit(struct perf_ring *ring);

/*
 * Opens a ring on `cpu` to which other events can send their records. It wakes a reader after
 * each `wake_at` bytes. The error's code is ENODEV for a CPU that is offline.
 */
MUST_CHECK struct error *perf_ring_init_shared(struct perf_ring *ring, int cpu, size_t size,
					       size_t wake_at);

size_t perf_ring_used(const struct perf_ring *ring);

/* The oldest record, or NULL. It is good until perf_ring_pop(). */
const struct perf_event_header *perf_ring_peek(struct perf_ring *ring);
void perf_ring_pop(struct perf_ring *ring, const struct perf_event_header *record);

static inline struct reader perf_record_reader(const struct perf_event_header *record)
{
	struct bytes body = { (const uint8_t *)(record + 1), record->size - sizeof *record };

	return reader_of(body, "perf record");
}
