/*
 * build: $CC -o $OUT $SRC
 * why: its samples are large, so they soon fill a ring; the last line is the CPU time used
 */
#include "family.h"

FRAME void descend(int left, double seconds)
{
	if (left) {
		descend(left - 1, seconds);
		return;
	}
	work(0.05);
	pause_for_test();
	work(seconds);
	pause_for_test();
	printf("%f\n", cpu_seconds());
}

int main(int argc, char **argv)
{
	descend(500, seconds_asked(argc, argv));
	return 0;
}
