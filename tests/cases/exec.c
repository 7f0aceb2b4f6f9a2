/*
 * build: $CC -o $OUT $SRC
 * expect: main;...;burn
 * why: half of the time is spent before an exec and half after it, at other addresses
 */
#include <unistd.h>

#include "case.h"

FRAME void before_exec(double seconds)
{
	burn(seconds);
}

FRAME void after_exec(double seconds)
{
	burn(seconds);
}

int main(int argc, char **argv)
{
	double half = seconds_asked(argc, argv) / 2;

	if (argc > 2) {
		after_exec(half);
		return 0;
	}
	before_exec(half);
	execl(argv[0], argv[0], argc > 1 ? argv[1] : "1", "again", NULL);
	return 1;
}
