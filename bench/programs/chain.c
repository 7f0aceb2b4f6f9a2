/* chain SECONDS CPU: spins on one CPU at the end of 36 distinct functions, main among them. */
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>

#define FUNCTION __attribute__((noinline)) static unsigned

static volatile sig_atomic_t time_is_up;

static void on_alarm(int signal)
{
	(void)signal;
	time_is_up = 1;
}

FUNCTION link_35(unsigned value)
{
	/* Without a local, gcc gives a leaf no frame, and frame pointers miss its caller. */
	volatile unsigned state = value;

	while (!time_is_up)
		state = state * 1664525 + 1013904223;
	return state;
}

/* Frames differ in size, as real ones do. Reading the local afterwards rules out a tail call. */
#define LINK(number, next)                                      \
	FUNCTION link_##number(unsigned value)                  \
	{                                                       \
		volatile unsigned locals[4 + (number) % 5 * 4]; \
                                                                \
		locals[0] = value;                              \
		value = link_##next(value + (number));          \
		return value + locals[0];                       \
	}

LINK(34, 35)
LINK(33, 34)
LINK(32, 33)
LINK(31, 32)
LINK(30, 31)
LINK(29, 30)
LINK(28, 29)
LINK(27, 28)
LINK(26, 27)
LINK(25, 26)
LINK(24, 25)
LINK(23, 24)
LINK(22, 23)
LINK(21, 22)
LINK(20, 21)
LINK(19, 20)
LINK(18, 19)
LINK(17, 18)
LINK(16, 17)
LINK(15, 16)
LINK(14, 15)
LINK(13, 14)
LINK(12, 13)
LINK(11, 12)
LINK(10, 11)
LINK(9, 10)
LINK(8, 9)
LINK(7, 8)
LINK(6, 7)
LINK(5, 6)
LINK(4, 5)
LINK(3, 4)
LINK(2, 3)
LINK(1, 2)

int main(int argc, char **argv)
{
	long microseconds = argc == 3 ? (long)(strtod(argv[1], NULL) * 1e6) : 0;
	struct itimerval timer = { .it_value = { microseconds / 1000000, microseconds % 1000000 } };
	cpu_set_t cpus;

	if (microseconds <= 0) {
		fputs("usage: chain SECONDS CPU\n", stderr);
		return 2;
	}
	CPU_ZERO(&cpus);
	CPU_SET(strtoul(argv[2], NULL, 10), &cpus);
	signal(SIGALRM, on_alarm);
	if (sched_setaffinity(0, sizeof cpus, &cpus) != 0 ||
	    setitimer(ITIMER_REAL, &timer, NULL) != 0) {
		perror("chain");
		return 1;
	}
	link_1((unsigned)argc);
	return 0;
}
