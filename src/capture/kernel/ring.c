#include "capture/kernel/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"

#define WORTH_TRIMMING ((size_t)1 << 20)
#define MOST_SPILLED_BYTES ((size_t)256 << 20)

struct spilled {
	struct spilled *next;
	size_t size;
	uint8_t bytes[];
};

static size_t page_size(void)
{
	return (size_t)sysconf(_SC_PAGESIZE);
}

struct error *bpf_ring_init(struct bpf_ring *ring, int fd, size_t size)
{
	void *consumed = mmap(NULL, page_size(), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	void *produced =
		mmap(NULL, page_size() + 2 * size, PROT_READ, MAP_SHARED, fd, (off_t)page_size());

	ring->size = size;
	ring->consumed = consumed == MAP_FAILED ? NULL : consumed;
	ring->produced = produced == MAP_FAILED ? NULL : produced;
	if (!ring->consumed || !ring->produced)
		return error_errno(errno, "cannot map the BPF ring buffer");
	ring->data = (const uint8_t *)produced + page_size();
	return NULL;
}

static void drop_oldest(struct bpf_ring *ring)
{
	struct spilled *oldest = ring->oldest;

	ring->oldest = oldest->next;
	ring->spilled_bytes -= oldest->size;
	free(oldest);
}

void bpf_ring_deinit(struct bpf_ring *ring)
{
	if (ring->consumed)
		munmap(ring->consumed, page_size());
	if (ring->produced)
		munmap((void *)ring->produced, page_size() + 2 * ring->size);
	while (ring->oldest)
		drop_oldest(ring);
	VECTOR_DEINIT(&ring->current);
	*ring = (struct bpf_ring){ 0 };
}

static void consume(struct bpf_ring *ring, size_t size)
{
	__atomic_store_n(ring->consumed, *ring->consumed + align_up(BPF_RINGBUF_HDR_SZ + size, 8),
			 __ATOMIC_RELEASE);
}

/* The first record in the ring itself, unless a program is still writing it. */
static struct bytes peek(struct bpf_ring *ring)
{
	while (*ring->consumed < __atomic_load_n(ring->produced, __ATOMIC_ACQUIRE)) {
		const uint8_t *header = ring->data + (*ring->consumed & (ring->size - 1));
		uint32_t length = __atomic_load_n((const uint32_t *)header, __ATOMIC_ACQUIRE);

		if (length & BPF_RINGBUF_BUSY_BIT)
			break;
		if (!(length & BPF_RINGBUF_DISCARD_BIT))
			return (struct bytes){ header + BPF_RINGBUF_HDR_SZ, length };
		consume(ring, length & ~(uint32_t)BPF_RINGBUF_DISCARD_BIT);
	}
	return (struct bytes){ 0 };
}

struct error *bpf_ring_take(struct bpf_ring *ring, struct bytes *record)
{
	*record = ring->oldest ? (struct bytes){ ring->oldest->bytes, ring->oldest->size }
			       : peek(ring);
	if (!record->size)
		return NULL;
	TRY(VECTOR_RESERVE(&ring->current, record->size / sizeof(uint64_t) + 1));
	record->data = memcpy(ring->current.items, record->data, record->size);
	if (!ring->oldest) {
		consume(ring, record->size);
		return NULL;
	}
	ring->has_spilled_much |= ring->spilled_bytes >= WORTH_TRIMMING;
	drop_oldest(ring);
	if (!ring->oldest && ring->has_spilled_much) {
		ring->has_spilled_much = false;
		malloc_trim(0);
	}
	return NULL;
}

void bpf_ring_spill(struct bpf_ring *ring)
{
	for (struct bytes record;
	     ring->spilled_bytes < MOST_SPILLED_BYTES && (record = peek(ring)).size;) {
		struct spilled *copy = malloc(sizeof *copy + record.size);

		if (!copy)
			return;
		*copy = (struct spilled){ .size = record.size };
		memcpy(copy->bytes, record.data, record.size);
		*(ring->oldest ? &ring->newest->next : &ring->oldest) = copy;
		ring->newest = copy;
		ring->spilled_bytes += record.size;
		consume(ring, record.size);
	}
}
