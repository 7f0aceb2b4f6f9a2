/*
 * build: $CC -o $OUT $SRC
 * expect: descend;descend;burn
 * depth: 1024
 * root: any
 * why: no sample holds 50,000 frames; the innermost are kept, and the cut is owned up to
 */
#include "case.h"

FRAME void descend(int levels, double seconds)
{
	if (levels > 0)
		descend(levels - 1, seconds);
	else
		burn(seconds);
}

int main(int argc, char **argv)
{
	descend(50000, seconds_asked(argc, argv));
	return 0;
}
