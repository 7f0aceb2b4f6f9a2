/*
 * shares SECONDS [LEFT RIGHT]: main calls left and right, and both call work, for as many rounds as
 * given.
 */
#include "case.h"

FRAME void work(int rounds)
{
	spin(rounds * 10000);
}

FRAME void left(int rounds)
{
	work(rounds);
	HOLD(rounds);
}

FRAME void right(int rounds)
{
	work(rounds);
	HOLD(rounds);
}

int main(int argc, char **argv)
{
	FOR_CPU_SECONDS(seconds_asked(argc, argv)) {
		left(argc > 3 ? (int)strtol(argv[2], NULL, 10) : 30);
		right(argc > 3 ? (int)strtol(argv[3], NULL, 10) : 10);
	}
	return 0;
}
