/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;descend;bounce;descend;...;descend;burn
 * depth: 600
 * why: 600 frames of mutual recursion lie between main and the leaf, more than the usual limits of
 * 127, 256 and 512
 */
#include "case.h"

FRAME void descend(int levels, double seconds);

FRAME void bounce(int levels, double seconds)
{
	descend(levels - 1, seconds);
}

FRAME void descend(int levels, double seconds)
{
	if (levels > 0)
		bounce(levels - 1, seconds);
	else
		burn(seconds);
}

FRAME void outer(double seconds)
{
	descend(600, seconds);
}

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
