/*
 * build: $CC -o $OUT $SRC
 * expect: main;read_random;...;do_syscall_64
 * why: the samples are taken in the kernel, so the walk starts from the saved user registers
 */
#include <sys/random.h>

#include "case.h"

FRAME void read_random(double seconds)
{
	static char buffer[64 << 10];

	FOR_CPU_SECONDS(seconds) {
		if (getrandom(buffer, sizeof buffer, 0) < 0)
			exit(1);
	}
}

int main(int argc, char **argv)
{
	read_random(seconds_asked(argc, argv));
	return 0;
}
