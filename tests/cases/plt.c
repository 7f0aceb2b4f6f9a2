/*
 * build: $CC -fno-builtin -Wl,-z,lazy -o $OUT $SRC
 * expect: main;call_through_plt
 * why: many samples land in a PLT stub, which has no symbol, and whose CFA depends on the PC
 */
#include "case.h"

FRAME void call_through_plt(double seconds)
{
	FOR_CPU_SECONDS(seconds) {
		for (long i = 0; i < 100000; i++)
			HOLD(labs(i));
	}
}

int main(int argc, char **argv)
{
	call_through_plt(seconds_asked(argc, argv));
	return 0;
}
