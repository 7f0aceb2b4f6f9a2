/*
 * build: $CC -o $OUT $SRC
 * expect: main;frame_1m;frame_100k;frame_40k;burn
 * why: the frames overflow a signed 16-bit, an unsigned 16-bit and a 20-bit CFA offset, and no copy
 * of the stack top reaches main
 */
#include "case.h"

FRAME void frame_40k(double seconds)
{
	char room[40 << 10];

	HOLD(room);
	burn(seconds);
}

FRAME void frame_100k(double seconds)
{
	char room[100 << 10];

	HOLD(room);
	frame_40k(seconds);
}

FRAME void frame_1m(double seconds)
{
	char room[1100 << 10];

	HOLD(room);
	frame_100k(seconds);
}

int main(int argc, char **argv)
{
	frame_1m(seconds_asked(argc, argv));
	return 0;
}
