/*
 * build: $CC -mno-red-zone -o $OUT $SRC
 * expect: main;outer;realigned_caller;realigned_leaf
 * why: an over-aligned local beside a variable-length array makes the CFA a load through rbp, and
 * r10 in prologue and epilogue
 */
#include "case.h"

/*
 * Short, so that some samples land in its prologue and epilogue. Built without
 * a red zone: with one, gcc 12 leaves a wrong rule for rbp in the epilogue.
 */
FRAME void realigned_leaf(int size)
{
	_Alignas(64) char aligned[64];
	char variable[size];

	HOLD(aligned);
	HOLD(variable);
	for (int i = 0; i < 250; i++)
		__asm__ volatile("");
}

FRAME void realigned_caller(int size, double seconds)
{
	_Alignas(128) char aligned[128];
	char variable[size];

	HOLD(aligned);
	HOLD(variable);
	FOR_CPU_SECONDS(seconds) {
		for (int i = 0; i < 10000; i++)
			realigned_leaf(size);
	}
}

FRAME void outer(double seconds)
{
	realigned_caller(100, seconds);
}

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
