#include "capture/user/backlog.h"

#include <errno.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>

#include "base/cleanup.h"
#include "base/numbers.h"
#include "base/thread.h"

/* Past this, records stay in the rings, and the kernel counts those that no longer fit. */
#define MOST_BYTES ((size_t)64 << 20)

struct error *backlog_init(struct backlog *backlog, size_t ring_size)
{
	struct epoll_event quit = { .events = EPOLLIN, .data.u32 = 1 };

	*backlog = (struct backlog){ .epoll_fd = epoll_create1(EPOLL_CLOEXEC),
				     .quit_fd = eventfd(0, EFD_CLOEXEC),
				     .lock = PTHREAD_MUTEX_INITIALIZER };
	if (backlog->epoll_fd < 0 || backlog->quit_fd < 0 ||
	    epoll_ctl(backlog->epoll_fd, EPOLL_CTL_ADD, backlog->quit_fd, &quit))
		return error_errno(errno, "cannot wait for samples");
	return event_group_init(&backlog->group, ring_size, backlog->epoll_fd);
}

static void user_records_deinit(struct user_records *records)
{
	VECTOR_EACH(record, &records->list)
		free(*record);
	VECTOR_DEINIT(&records->list);
}

void backlog_deinit(struct backlog *backlog)
{
	if (backlog->has_thread) {
		eventfd_write(backlog->quit_fd, 1);
		pthread_join(backlog->thread, NULL);
	}
	user_records_deinit(&backlog->arrived);
	user_records_deinit(&backlog->batch);
	event_group_deinit(&backlog->group);
	fd_cleanup(&backlog->epoll_fd);
	fd_cleanup(&backlog->quit_fd);
	*backlog = (struct backlog){ .epoll_fd = -1, .quit_fd = -1 };
}

size_t backlog_ring_size(const struct backlog *backlog)
{
	VECTOR_EACH(ring, &backlog->group.rings)
		if (ring->control)
			return ring->size;
	return 0;
}

static struct error *read_ring(struct backlog *backlog, uint32_t cpu)
{
	struct perf_ring *ring = &backlog->group.rings.items[cpu];
	struct user_records *into = &backlog->arrived;

	for (const struct perf_event_header *raw; (raw = perf_ring_peek(ring));
	     perf_ring_pop(ring, raw)) {
		struct user_record *record;

		TRY(VECTOR_RESERVE(&into->list, 1));
		TRY(user_record_create(raw, backlog->sample_type, cpu, &record));
		into->list.items[into->list.count++] = record;
		into->bytes += record->size;
	}
	return NULL;
}

/* Without memory, a record stays in its ring for the next try. */
static void read_rings(struct backlog *backlog)
{
	for (uint32_t cpu = 0; cpu < backlog->group.rings.count; cpu++)
		error_destroy(read_ring(backlog, cpu));
}

static void *keep_rings_empty(void *context)
{
	struct backlog *backlog = context;

	for (;;) {
		struct epoll_event ready[64];
		int count = epoll_wait(backlog->epoll_fd, ready, ARRAY_COUNT(ready), -1);

		for (int i = 0; i < count; i++)
			if (ready[i].data.u32)
				return NULL;
		pthread_mutex_lock(&backlog->lock);
		if (backlog->arrived.bytes < MOST_BYTES)
			read_rings(backlog);
		pthread_mutex_unlock(&backlog->lock);
	}
}

struct error *backlog_start(struct backlog *backlog, uint64_t sample_type)
{
	backlog->sample_type = sample_type;
	TRY(thread_start(&backlog->thread, keep_rings_empty, backlog));
	backlog->has_thread = true;
	return NULL;
}

struct user_record *backlog_take(struct backlog *backlog)
{
	struct user_record **slot;

	if (backlog->taken == backlog->batch.list.count)
		return NULL;
	slot = &backlog->batch.list.items[backlog->taken++];
	return TAKE(*slot);
}

static int by_time(const void *left, const void *right)
{
	const struct user_record *const *a = left, *const *b = right;

	return COMPARE((*a)->time, (*b)->time);
}

void backlog_next_batch(struct backlog *backlog)
{
	struct user_records spare = backlog->batch;

	spare.list.count = spare.bytes = backlog->taken = 0;
	pthread_mutex_lock(&backlog->lock);
	read_rings(backlog);
	backlog->batch = backlog->arrived;
	backlog->arrived = spare;
	pthread_mutex_unlock(&backlog->lock);
	VECTOR_SORT(&backlog->batch.list, by_time);
}
