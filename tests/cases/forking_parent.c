/*
 * build: $CC -o $OUT $SRC
 * why: a parent works for less than a sampling period between forks, on the CPU of its children
 */
#include <sched.h>
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

int main(int argc, char **argv)
{
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET((size_t)sched_getcpu(), &one);
	if (sched_setaffinity(0, sizeof one, &one))
		return 1;
	for (double done = 0; done < seconds_asked(argc, argv);) {
		double start = cpu_seconds();
		pid_t child;

		burn(0.0005);
		done += cpu_seconds() - start;
		child = fork();
		if (child == 0)
			_exit(0);
		if (child < 0 || waitpid(child, NULL, 0) < 0)
			return 1;
	}
	return 0;
}
