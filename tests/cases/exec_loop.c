/*
 * build: set -- -no-pie -fno-pie -fno-toplevel-reorder $SRC; $CC -o $OUT.a "$@" && $CC -DTWIN_B -o $OUT.b "$@"
 * run: $OUT.a $SECONDS $OUT.b
 * root: any
 * forbid: decoy decoy_caller
 * why: two programs with different code at the same addresses exec each other, over and over
 */
#include <unistd.h>

#include "twins.h"

int main(int argc, char **argv)
{
	if (argc != 3)
		return 2;
#ifdef TWIN_B
	b_outer(varied_rounds());
#else
	a_outer(varied_rounds());
#endif
	if (cpu_seconds() >= seconds_asked(argc, argv))
		return 0;
	execl(argv[2], argv[2], argv[1], argv[0], NULL);
	return 1;
}
