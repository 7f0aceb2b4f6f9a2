/*
 * build: $CC -pthread -o $OUT $SRC
 * why: each thread is named for its own depth, at which it causes one event of each kind in a round
 */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <time.h>
#include <unistd.h>

#include "case.h"

enum {
	MOST_THREADS = 64,
	BLOCK = 1000,
};

static _Thread_local volatile long count;
static long rounds;

FRAME void computes(void)
{
	for (int i = 0; i < 5000; i++)
		count++;
}

FRAME void allocates(void)
{
	void *volatile block = malloc(BLOCK);

	free(block);
	count++;
}

FRAME void probed(void)
{
	count++;
}

FRAME void asks(void)
{
	count += getppid();
}

FRAME void sleeps(void)
{
	count += nanosleep(&(struct timespec){ .tv_nsec = 20000 }, NULL);
}

FRAME void descend(long depth) /* NOLINT(misc-no-recursion) */
{
	if (depth)
		descend(depth - 1);
	for (long i = 0; !depth && i < rounds; i++) {
		computes();
		allocates();
		probed();
		asks();
		sleeps();
	}
	count++;
}

FRAME void *work(void *depth)
{
	char name[16];

	snprintf(name, sizeof name, "depth-%ld", (long)depth);
	prctl(PR_SET_NAME, name);
	descend((long)depth - 1);
	count++;
	return NULL;
}

/* together THREADS ROUNDS */
int main(int argc, char **argv)
{
	pthread_t threads[MOST_THREADS];
	long thread_count = argc == 3 ? strtol(argv[1], NULL, 10) : 0;

	if (thread_count < 1 || thread_count > MOST_THREADS)
		return 2;
	rounds = strtol(argv[2], NULL, 10);
	for (long i = 0; i < thread_count; i++)
		pthread_create(&threads[i], NULL, work, (void *)(i + 1));
	for (long i = 0; i < thread_count; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
