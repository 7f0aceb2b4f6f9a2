/*
 * build: $CC -o $OUT $SRC
 * expect: main;in_daemon;work
 * why: the work is done by a grandchild that has lost its parent and left the session
 */
#include "family.h"

FRAME void in_daemon(double seconds)
{
	work(seconds);
}

int main(int argc, char **argv)
{
	int ends[2];
	char byte;

	pause_for_test();
	REQUIRE(!pipe(ends));
	if (!fork()) {
		REQUIRE(!daemon(0, 0));
		in_daemon(seconds_asked(argc, argv));
		return 0;
	}
	close(ends[1]);
	return (int)read(ends[0], &byte, 1);
}
