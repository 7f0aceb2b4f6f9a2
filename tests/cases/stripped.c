/*
 * build: $CC -fno-toplevel-reorder -rdynamic -o $OUT.full $SRC && strip -o $OUT $OUT.full
 * forbid: wrong_neighbour
 * why: the busy functions have no symbols, and follow an exported one that never runs
 */
#include "case.h"

FRAME void wrong_neighbour(void)
{
}

static FRAME void hidden_leaf(void)
{
	spin(1000000);
	spin(1000001);
}

static FRAME void hidden_caller(double seconds)
{
	FOR_CPU_SECONDS(seconds) {
		hidden_leaf();
		hidden_leaf();
	}
}

int main(int argc, char **argv)
{
	hidden_caller(seconds_asked(argc, argv));
	return 0;
}
