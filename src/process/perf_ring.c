#include "process/perf_ring.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"

enum {
	LARGEST_RECORD = 1 << 16
};

int perf_open_in_group(struct perf_event_attr *attributes, pid_t task, int cpu, int leader,
		       unsigned long flags)
{
	attributes->size = PERF_ATTR_SIZE_VER5;
	return (int)syscall(SYS_perf_event_open, attributes, task, cpu, leader,
			    flags | PERF_FLAG_FD_CLOEXEC);
}

int perf_open(struct perf_event_attr *attributes, pid_t task, int cpu, unsigned long flags)
{
	return perf_open_in_group(attributes, task, cpu, -1, flags);
}

struct perf_event_attr perf_dummy_event(void)
{
	return (struct perf_event_attr){
		.type = PERF_TYPE_SOFTWARE,
		.config = PERF_COUNT_SW_DUMMY,
		.exclude_kernel = 1,
		.exclude_hv = 1,
		.use_clockid = 1,
		.clockid = CLOCK_MONOTONIC,
	};
}

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

struct error *perf_ring_init(struct perf_ring *ring, int fd, size_t size)
{
	uint8_t *joined = malloc(LARGEST_RECORD), *memory;

	size = MAX(size, page_size());
	memory = mmap(NULL, page_size() + size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED || !joined) {
		struct error *error = error_errno(errno, "cannot map a perf ring buffer");

		if (memory != MAP_FAILED)
			munmap(memory, page_size() + size);
		free(joined);
		close(fd);
		return error;
	}
	*ring = (struct perf_ring){ fd, (void *)memory, memory + page_size(), size, joined };
	return NULL;
}

struct error *perf_ring_init_shared(struct perf_ring *ring, int cpu, size_t size, size_t wake_at)
{
	struct perf_event_attr attributes = perf_dummy_event();
	int fd;

	attributes.disabled = 1;
	attributes.watermark = 1;
	attributes.wakeup_watermark = (uint32_t)wake_at;
	fd = perf_open(&attributes, 0, cpu, 0);
	if (fd < 0)
		return error_errno(errno, "cannot open a perf event on CPU %d", cpu);
	return perf_ring_init(ring, fd, size);
}

void perf_ring_deinit(struct perf_ring *ring)
{
	if (ring->control) {
		munmap(ring->control, page_size() + ring->size);
		close(ring->fd);
		free(ring->joined);
	}
	*ring = (struct perf_ring){ 0 };
}

size_t perf_ring_used(const struct perf_ring *ring)
{
	if (!ring->control)
		return 0;
	return __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE) -
	       ring->control->data_tail;
}

const struct perf_event_header *perf_ring_peek(struct perf_ring *ring)
{
	const struct perf_event_header *record;
	size_t offset, room;

	if (!perf_ring_used(ring))
		return NULL;
	offset = ring->control->data_tail & (ring->size - 1);
	record = (const void *)(ring->data + offset);
	room = ring->size - offset;
	if (record->size <= room)
		return record;
	memcpy(ring->joined, record, room);
	memcpy(ring->joined + room, ring->data, record->size - room);
	return (const void *)ring->joined;
}

void perf_ring_pop(struct perf_ring *ring, const struct perf_event_header *record)
{
	__atomic_store_n(&ring->control->data_tail, ring->control->data_tail + record->size,
			 __ATOMIC_RELEASE);
}
