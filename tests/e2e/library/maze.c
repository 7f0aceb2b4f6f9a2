/*
 * build: $CC -g -o $OUT $SRC
 * why: each call comes by another path, which spells its number, and through an inlined function
 */
#include <sys/syscall.h>
#include <unistd.h>

#include "case.h"

enum {
	BITS = 16
};

FRAME void ask(void)
{
	syscall(SYS_getppid);
}

FRAME void zero(long path, int left);
FRAME void one(long path, int left);

static inline __attribute__((always_inline)) void turn(long path, int left)
{
	if (!left)
		ask();
	else if (path & 1)
		one(path >> 1, left - 1);
	else
		zero(path >> 1, left - 1);
}

FRAME void zero(long path, int left)
{
	turn(path, left);
}

FRAME void one(long path, int left)
{
	turn(path, left);
}

int main(int argc, char **argv)
{
	for (long path = 0; argc > 1 && path < strtol(argv[1], NULL, 10); path++) {
		turn(path, BITS);
		if (path % 500 == 499)
			usleep(10000);
	}
	return 0;
}
