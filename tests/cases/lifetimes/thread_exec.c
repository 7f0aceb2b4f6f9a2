/*
 * build: $CC -pthread -o $OUT $SRC
 * expect: main;after_exec;work
 * why: a thread other than the first calls exec, and takes over the process's id; over and over
 */
#include "family.h"

FRAME void after_exec(void)
{
	work(0.05);
}

static void *call_exec(void *argument)
{
	char **argv = argument;

	REQUIRE(!execl(argv[0], argv[0], argv[1], "again", NULL));
	return NULL;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 2)
		after_exec();
	else
		pause_for_test();
	if (seconds_on(CLOCK_PROCESS_CPUTIME_ID) >= seconds_asked(argc, argv))
		return 0;
	REQUIRE(!pthread_create(&thread, NULL, call_exec, argv));
	return pause();
}
