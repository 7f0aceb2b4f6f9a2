/*
 * build: $CC -g -gz -fno-asynchronous-unwind-tables -fno-unwind-tables -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: there is no frame pointer, and the only unwind rules for these functions are in a compressed
 * .debug_frame
 */
#include "chain.h"

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
