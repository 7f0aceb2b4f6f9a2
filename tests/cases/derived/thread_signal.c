/*
 * why: musl's signal trampoline, its clone and all between have no unwind data
 */
#include <pthread.h>
#include <signal.h>

#include "case.h"

static double duration;

static FRAME void handler(int number)
{
	(void)number;
	burn(duration);
}

static FRAME void *worker(void *argument)
{
	raise(SIGUSR1);
	return argument;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	duration = seconds_asked(argc, argv);
	signal(SIGUSR1, handler);
	return pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL);
}
