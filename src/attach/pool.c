#include "attach/pool.h"

#include <sched.h>

#include "base/numbers.h"
#include "base/thread.h"

enum {
	THREADS_A_CPU = 4 /* Most of them are waiting for the disk. */
};

static void *serve(void *argument)
{
	struct pool *pool = argument;

	pthread_mutex_lock(&pool->lock);
	while (!pool->is_closing) {
		struct pool_slot *slot;

		if (pool->started == pool->added) {
			pthread_cond_wait(&pool->has_work, &pool->lock);
			continue;
		}
		slot = &pool->ring[pool->started++ % POOL_ITEMS_MAX];
		pthread_mutex_unlock(&pool->lock);
		pool->work(pool->context, slot->item);
		pthread_mutex_lock(&pool->lock);
		slot->is_done = true;
		pthread_cond_signal(&pool->has_result);
	}
	pthread_mutex_unlock(&pool->lock);
	return NULL;
}

void pool_init(struct pool *pool, void (*work)(void *, void *), void (*finish)(void *, void *),
	       void *context)
{
	cpu_set_t cpus;
	size_t cpu_count = sched_getaffinity(0, sizeof cpus, &cpus) ? 1 : (size_t)CPU_COUNT(&cpus);

	*pool = (struct pool){
		.work = work,
		.finish = finish,
		.context = context,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.has_work = PTHREAD_COND_INITIALIZER,
		.has_result = PTHREAD_COND_INITIALIZER,
	};
	while (pool->thread_count < MIN(cpu_count * THREADS_A_CPU, POOL_THREADS_MAX)) {
		struct error *error = thread_start(&pool->threads[pool->thread_count], serve, pool);

		if (error) {
			error_destroy(error);
			return;
		}
		pool->thread_count++;
	}
}

static void finish_oldest(struct pool *pool)
{
	const struct pool_slot *slot = &pool->ring[pool->finished++ % POOL_ITEMS_MAX];

	pthread_mutex_lock(&pool->lock);
	while (!slot->is_done)
		pthread_cond_wait(&pool->has_result, &pool->lock);
	pthread_mutex_unlock(&pool->lock);
	pool->finish(pool->context, slot->item);
}

void pool_add(struct pool *pool, void *item)
{
	if (!pool->thread_count) {
		pool->work(pool->context, item);
		pool->finish(pool->context, item);
		return;
	}
	if (pool->added - pool->finished == POOL_ITEMS_MAX)
		finish_oldest(pool);
	pthread_mutex_lock(&pool->lock);
	pool->ring[pool->added++ % POOL_ITEMS_MAX] = (struct pool_slot){ .item = item };
	pthread_cond_signal(&pool->has_work);
	pthread_mutex_unlock(&pool->lock);
}

void pool_drain(struct pool *pool)
{
	while (pool->finished < pool->added)
		finish_oldest(pool);
}

void pool_deinit(struct pool *pool)
{
	pool_drain(pool);
	pthread_mutex_lock(&pool->lock);
	pool->is_closing = true;
	pthread_cond_broadcast(&pool->has_work);
	pthread_mutex_unlock(&pool->lock);
	for (size_t i = 0; i < pool->thread_count; i++)
		pthread_join(pool->threads[i], NULL);
}
