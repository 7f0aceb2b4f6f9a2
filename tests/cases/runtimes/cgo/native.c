/* The C half of main.go. */
#include <pthread.h>
#include <time.h>

void goCallback(int depth); /* NOLINT(readability-identifier-naming): it is Go's. */

static volatile unsigned long sink;

__attribute__((noinline)) void c_burn(int rounds)
{
	for (int i = 0; i < rounds; i++)
		sink = sink * 31 + 7;
}

__attribute__((noinline)) void c_calls_back(int depth)
{
	goCallback(depth);
	sink++; /* No tail call. */
}

static void *c_thread(void *unused)
{
	for (int i = 0; i < 20; i++)
		c_calls_back(0);
	return unused;
}

void c_starts_thread(void)
{
	pthread_t thread;

	if (!pthread_create(&thread, NULL, c_thread, NULL))
		pthread_join(thread, NULL);
}

double c_cpu_seconds(void)
{
	return (double)clock() / CLOCKS_PER_SEC;
}
