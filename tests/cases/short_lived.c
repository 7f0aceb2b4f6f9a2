/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the work is done by a series of processes that each exec at new addresses, run for 20 ms and
 * exit
 */
#include <limits.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chain.h"

#define LIFETIME 0.02

int main(int argc, char **argv)
{
	double seconds = seconds_asked(argc, argv);
	char self[PATH_MAX] = "";

	if (argc > 2) {
		outer(LIFETIME);
		return 0;
	}
	if (readlink("/proc/self/exe", self, sizeof self - 1) < 0)
		return 1;
	for (int left = (int)(seconds / LIFETIME + 0.5); left > 0; left--) {
		int status;
		pid_t child = fork();

		if (child == 0) {
			execl(self, self, "0", "child", (char *)NULL);
			_exit(1);
		}
		if (child < 0 || waitpid(child, &status, 0) < 0 || status)
			return 1;
	}
	return 0;
}
