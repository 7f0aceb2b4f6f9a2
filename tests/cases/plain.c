/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: nothing; tests link it in other ways, rename its functions, and do things to its file
 */
#include "chain.h"

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
