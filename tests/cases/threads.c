/*
 * build: $CC -pthread -o $OUT $SRC
 * expect: start_thread;worker;burn
 * why: the work is done by threads that start after the recording, and whose stacks end in clone
 */
#include <pthread.h>

#include "case.h"

enum {
	THREADS = 4
};

FRAME void *worker(void *seconds)
{
	burn(*(double *)seconds);
	return NULL;
}

int main(int argc, char **argv)
{
	double share = seconds_asked(argc, argv) / THREADS;
	pthread_t threads[THREADS];

	for (int i = 0; i < THREADS; i++) {
		if (pthread_create(&threads[i], NULL, worker, &share))
			return 1;
	}
	for (int i = 0; i < THREADS; i++)
		pthread_join(threads[i], NULL);
	return 0;
}
