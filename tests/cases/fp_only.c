/*
 * build: $CC -fno-omit-frame-pointer -fno-asynchronous-unwind-tables -o $OUT $SRC
 * expect: main;outer;inner;...;compare;burn
 * why: frames with only a frame pointer lie on both sides of qsort, which has only tables
 */
#include "case.h"

static double duration;

static FRAME int compare(const void *left, const void *right)
{
	burn(duration);
	return *(const int *)left - *(const int *)right;
}

static FRAME void inner(void)
{
	int pair[2] = { 2, 1 };

	qsort(pair, 2, sizeof pair[0], compare);
}

static FRAME void outer(double seconds)
{
	duration = seconds;
	inner();
}

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
