/*
 * build: $CC -o $OUT $SRC
 * expect: main;read_clock
 * why: the time goes to the vdso, whose unwind data and names are in no file
 */
#include "case.h"

FRAME void read_clock(double seconds)
{
	struct timespec now;

	FOR_CPU_SECONDS(seconds) {
		for (int i = 0; i < 10000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	}
}

int main(int argc, char **argv)
{
	read_clock(seconds_asked(argc, argv));
	return 0;
}
