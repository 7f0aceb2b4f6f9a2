/*
 * build: $CC -falign-functions=1 -fno-toplevel-reorder -o $OUT $SRC
 * expect: main;ends_in_call;never_returns;burn
 * forbid: wrong_neighbour
 * why: a call is a function's last instruction, so its return address lies in the next function
 */
#include "case.h"

FRAME _Noreturn void never_returns(double seconds)
{
	burn(seconds);
	exit(0);
}

FRAME void ends_in_call(double seconds)
{
	char room[200];

	HOLD(room);
	never_returns(seconds);
}

FRAME void wrong_neighbour(void)
{
}

int main(int argc, char **argv)
{
	ends_in_call(seconds_asked(argc, argv));
	return 1;
}
