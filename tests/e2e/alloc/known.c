/* Allocations and leaks of known sizes. Each function's are listed in test_alloc.py. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <malloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define SITE __attribute__((noinline, noclone)) static
#define PAGE ((size_t)4096)

enum {
	THREADS = 4,
	HANDED = 50
};

static volatile size_t too_much = SIZE_MAX / 2;
static void *volatile kept;
static long rounds;

static void *need(void *pointer)
{
	if (!pointer || pointer == MAP_FAILED)
		abort();
	return kept = pointer;
}

static char *map_pages(size_t count)
{
	return need(mmap(NULL, count * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
			 -1, 0));
}

SITE void frees_all(void)
{
	for (int i = 0; i < 100; i++)
		free(need(malloc(100)));
}

SITE void leaks_half(void)
{
	for (int i = 0; i < 10; i++) {
		void *block = need(calloc(3, 70));

		if (i % 2)
			free(block);
	}
}

/* The allocator gets these by mmap, and grows them by mremap or by a copy. */
SITE void large(void)
{
	free(need(malloc(40 << 20)));
	need(realloc(need(malloc(10 << 20)), 20 << 20));
}

SITE void grows(void)
{
	void *block = NULL;

	for (size_t size = 1000; size <= 10000; size += 1000)
		block = need(realloc(block, size));
	need(reallocarray(block, 11, 1000));
}

SITE void aligned(void)
{
	void *block;

	if (posix_memalign(&block, 256, 1000))
		abort();
	free(block);
	if (posix_memalign(&block, 256, 2000))
		abort();
	need(aligned_alloc(64, 640));
	free(need(memalign(128, 300)));
	free(need(valloc(5000)));
}

SITE void fails(void)
{
	void *block = need(malloc(77)), *other;

	if (malloc(too_much) || calloc(too_much, 8) || realloc(block, too_much) ||
	    reallocarray(block, too_much + 1, 2) || !posix_memalign(&other, 64, too_much) ||
	    mmap(NULL, too_much, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
		abort();
}

SITE void unmaps_parts(void)
{
	char *pages = map_pages(10);

	munmap(pages + 2 * PAGE, 3 * PAGE - 1);
	munmap(pages + 9 * PAGE, PAGE);
	munmap(pages + 1, PAGE);
	need(mmap(pages, PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0));
	munmap(map_pages(4), 4 * PAGE);
}

SITE void remaps(void)
{
	void *pages = need(mremap(map_pages(2), 2 * PAGE, 300 * PAGE, MREMAP_MAYMOVE));

	if (mremap(pages, 300 * PAGE, too_much, MREMAP_MAYMOVE) != MAP_FAILED)
		abort();
}

SITE void maps_a_file(void)
{
	void *pages = need(mmap(NULL, PAGE, PROT_READ, MAP_PRIVATE, open("/proc/self/exe", 0), 0));

	need(mremap(pages, PAGE, 2 * PAGE, MREMAP_MAYMOVE));
}

SITE void *hands_over(void *blocks)
{
	for (int i = 0; i < HANDED; i++)
		((void **)blocks)[i] = need(malloc(48));
	return NULL;
}

SITE void *before_fork(void)
{
	return need(malloc(123));
}

SITE void in_child(void)
{
	need(malloc(321));
}

static void run_threads(void *(*work)(void *), void *(*arguments)[HANDED])
{
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++)
		pthread_create(&threads[i], NULL, work, arguments ? arguments[i] : NULL);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
}

static void exact(void)
{
	void *blocks[THREADS][HANDED], *inherited;

	frees_all();
	leaks_half();
	large();
	grows();
	aligned();
	fails();
	unmaps_parts();
	remaps();
	maps_a_file();
	run_threads(hands_over, blocks);
	for (int i = 0; i < THREADS; i++)
		for (int j = 1; j < HANDED; j++)
			free(blocks[i][j]);
	inherited = before_fork();
	if (!fork()) {
		/* A new process gets its probes only once unspool has heard of it. */
		usleep(300000);
		free(inherited);
		in_child();
		_exit(0);
	}
	wait(NULL);
}

SITE void *small_block(void)
{
	return need(malloc(300));
}

SITE void *regrown_block(void *block)
{
	return need(realloc(block, 600));
}

SITE void *big_block(void)
{
	return need(malloc(5000));
}

SITE void *churn(void *unused)
{
	for (long i = 0; i < rounds; i++) {
		regrown_block(small_block());
		if (i % 10 == 0)
			free(big_block());
	}
	return unused;
}

int main(int count, char **arguments)
{
	if (count > 1) {
		rounds = strtol(arguments[1], NULL, 10);
		run_threads(churn, NULL);
	} else {
		exact();
	}
	return 0;
}
