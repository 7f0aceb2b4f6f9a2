/* Works on items in several threads, and finishes each in the caller's, in the order given. */
#pragma once

#include <pthread.h>
#include <stdbool.h>
#include <stddef.h>

enum {
	POOL_THREADS_MAX = 16,
	POOL_ITEMS_MAX = 64, /* Added, and not yet finished. */
};

struct pool {
	void (*work)(void *context, void *item);
	void (*finish)(void *context, void *item);
	void *context;

	pthread_t threads[POOL_THREADS_MAX];
	size_t thread_count;
	pthread_mutex_t lock;
	pthread_cond_t has_work, has_result;
	struct pool_slot {
		void *item;
		bool is_done;
	} ring[POOL_ITEMS_MAX];
	size_t added, started, finished;
	bool is_closing;
};

/* If no thread can be started, the caller's does the work. */
void pool_init(struct pool *pool, void (*work)(void *, void *), void (*finish)(void *, void *),
	       void *context);
void pool_add(struct pool *pool, void *item);
/* Finishes all that has been added. */
void pool_drain(struct pool *pool);
/* Drains it first. */
void pool_deinit(struct pool *pool);
