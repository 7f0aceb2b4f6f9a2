/*
 * build: $CC -o $OUT $SRC
 * expect: main;work;burn
 * why: nothing; it works a little, leaks a little, and sleeps, until its input ends.
 */
#include <poll.h>

#include "../../cases/case.h"

FRAME void work(void)
{
	burn(0.003);
	HOLD(malloc(1 << 16));
}

int main(void)
{
	while (!poll(&(struct pollfd){ .events = POLLIN }, 1, 100))
		work();
	puts("ran to its end");
	return 0;
}
