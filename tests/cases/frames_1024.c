/*
 * build: $CC -o $OUT $SRC
 * expect: main;descend;descend;...;descend;leaf
 * depth: 1024
 * why: the stack has all the frames that a sample promises to hold
 */
#include "case.h"

/* _start, two of libc's, main and leaf. */
enum {
	OTHER_FRAMES = 5
};

FRAME void leaf(void)
{
	spin(5000000);
}

FRAME void descend(int levels, double seconds)
{
	if (levels > 1) {
		descend(levels - 1, seconds);
		return;
	}
	FOR_CPU_SECONDS(seconds)
		leaf();
}

int main(int argc, char **argv)
{
	descend(1024 - OTHER_FRAMES, seconds_asked(argc, argv));
	return 0;
}
