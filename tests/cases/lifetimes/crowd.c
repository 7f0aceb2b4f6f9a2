/*
 * build: $CC -pthread -o $OUT $SRC
 * expect: member;work
 * why: many threads exist when the profiler comes, then all work and end, and the process stays
 */
#include "family.h"

enum {
	THREADS = 200
};

static pthread_barrier_t start;

FRAME void *member(void *seconds)
{
	pthread_barrier_wait(&start);
	work(*(double *)seconds);
	return NULL;
}

int main(int argc, char **argv)
{
	double each = seconds_asked(argc, argv) / THREADS;
	pthread_t threads[THREADS];

	pthread_barrier_init(&start, NULL, THREADS + 1);
	for (int i = 0; i < THREADS; i++)
		REQUIRE(!pthread_create(&threads[i], NULL, member, &each));
	pause_for_test();
	pthread_barrier_wait(&start);
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	pause_for_test();
	return 0;
}
