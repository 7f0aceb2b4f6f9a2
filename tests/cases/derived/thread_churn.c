/*
 * why: most samples are in clone3, whose FDE ends before the system call that two threads leave
 */
#include <pthread.h>

#include "case.h"

static FRAME void *brief(void *argument)
{
	return argument;
}

static FRAME void churn(void)
{
	pthread_t thread;

	if (pthread_create(&thread, NULL, brief, NULL) || pthread_join(thread, NULL))
		exit(1);
}

int main(int argc, char **argv)
{
	double end = seconds_on(CLOCK_PROCESS_CPUTIME_ID) + seconds_asked(argc, argv);

	while (seconds_on(CLOCK_PROCESS_CPUTIME_ID) < end)
		churn();
	return 0;
}
