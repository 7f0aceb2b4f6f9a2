/* What the cases that start processes and threads share. */
#pragma once

#include <pthread.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

#define REQUIRE(condition)                  \
	do {                                \
		if (!(condition)) {         \
			perror(#condition); \
			_exit(1);           \
		}                           \
	} while (0)

INLINE void await(pid_t child)
{
	int status;

	REQUIRE(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

/* Tells the test that it may attach, and waits for a line, or the end, of the input. */
INLINE void pause_for_test(void)
{
	char byte;

	REQUIRE(write(STDOUT_FILENO, "\n", 1) == 1 && read(STDIN_FILENO, &byte, 1) >= 0);
}

/* Like burn(), for times as short as a millisecond. */
static FRAME __attribute__((unused)) void work(double seconds)
{
	FOR_CPU_SECONDS(seconds)
		spin(20000);
}
