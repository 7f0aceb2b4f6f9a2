/*
 * build: $CC -o $OUT $SRC
 * expect: main;generation;...;burn
 * why: children and their children run in mappings that they inherit, which no record announces
 */
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

enum {
	GENERATIONS = 4
};

FRAME void generation(int left, double seconds)
{
	pid_t child = left > 1 ? fork() : -1;

	if (child == 0) {
		generation(left - 1, seconds);
		_exit(0);
	}
	burn(seconds);
	if (child > 0)
		waitpid(child, NULL, 0);
}

int main(int argc, char **argv)
{
	generation(GENERATIONS, seconds_asked(argc, argv) / GENERATIONS);
	return 0;
}
