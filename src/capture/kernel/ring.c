#include "capture/kernel/ring.h"

#include <errno.h>
#include <linux/bpf.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/numbers.h"
#include "capture/bpf/shared.h"

#define WORTH_TRIMMING ((size_t)1 << 20)
#define MOST_SPILLED_BYTES ((size_t)256 << 20)

/* What follows a record's header. One stack's outer pages are mostly the next one's too. */
struct spilled_body {
	size_t users, slot, size;
	uint8_t bytes[];
};

struct spilled {
	struct spilled *next;
	struct spilled_body *body;
	struct record_header header;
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
	struct spilled_body *body = oldest->body;

	ring->oldest = oldest->next;
	ring->spilled_bytes -= sizeof *oldest;
	if (!--body->users) {
		if (ring->bodies[body->slot] == body)
			ring->bodies[body->slot] = NULL;
		ring->spilled_bytes -= sizeof *body + body->size;
		free(body);
	}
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

static struct error *make_room(struct bpf_ring *ring, size_t size)
{
	return VECTOR_RESERVE(&ring->current, size / sizeof(uint64_t) + 1);
}

static struct error *take_spilled(struct bpf_ring *ring, struct bytes *record)
{
	const struct spilled *oldest = ring->oldest;
	size_t size = sizeof oldest->header + oldest->body->size;

	TRY(make_room(ring, size));
	memcpy(mempcpy(ring->current.items, &oldest->header, sizeof oldest->header),
	       oldest->body->bytes, oldest->body->size);
	*record = (struct bytes){ (const uint8_t *)ring->current.items, size };
	ring->has_spilled_much |= ring->spilled_bytes >= WORTH_TRIMMING;
	drop_oldest(ring);
	if (!ring->oldest && ring->has_spilled_much) {
		ring->has_spilled_much = false;
		malloc_trim(0);
	}
	return NULL;
}

struct error *bpf_ring_take(struct bpf_ring *ring, struct bytes *record)
{
	if (ring->oldest)
		return take_spilled(ring, record);
	*record = peek(ring);
	if (!record->size)
		return NULL;
	TRY(make_room(ring, record->size));
	record->data = memcpy(ring->current.items, record->data, record->size);
	consume(ring, record->size);
	return NULL;
}

/* A copy of the bytes, or a share in one. NULL without memory. */
static struct spilled_body *keep_body(struct bpf_ring *ring, const uint8_t *bytes, size_t size)
{
	struct spilled_body *body;
	uint64_t address = 0; /* If it is a page. */
	size_t slot;

	memcpy(&address, bytes, MIN(size, sizeof address));
	slot = size < WALK_WINDOW ? 0 : 1 + address / WALK_WINDOW % (SPILLED_SLOTS - 1);
	body = ring->bodies[slot];
	if (body && body->size == size && !memcmp(body->bytes, bytes, size)) {
		body->users++;
		return body;
	}
	body = malloc(sizeof *body + size);
	if (!body)
		return NULL;
	*body = (struct spilled_body){ 1, slot, size };
	memcpy(body->bytes, bytes, size);
	ring->spilled_bytes += sizeof *body + size;
	return ring->bodies[slot] = body;
}

void bpf_ring_spill(struct bpf_ring *ring)
{
	const size_t head = sizeof(struct record_header);

	for (struct bytes record;
	     ring->spilled_bytes < MOST_SPILLED_BYTES && (record = peek(ring)).size >= head;) {
		struct spilled *copy = calloc(1, sizeof *copy);

		if (!copy ||
		    !(copy->body = keep_body(ring, record.data + head, record.size - head))) {
			free(copy);
			return;
		}
		memcpy(&copy->header, record.data, head);
		*(ring->oldest ? &ring->newest->next : &ring->oldest) = copy;
		ring->newest = copy;
		ring->spilled_bytes += sizeof *copy;
		consume(ring, record.size);
	}
}
