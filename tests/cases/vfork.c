/*
 * build: $CC -o $OUT $SRC
 * expect: main;spawn
 * why: vfork keeps its return address in rdi, and its child runs on the parent's stack
 */
#include <sys/wait.h>
#include <unistd.h>

#include "case.h"

FRAME void in_child(void)
{
	spin(1000000);
}

FRAME void spawn(void)
{
	/* NOLINTBEGIN(clang-analyzer-*fork): vfork is the subject. */
	pid_t child = vfork();

	if (child == 0) {
		in_child();
		_exit(0);
	}
	/* NOLINTEND(clang-analyzer-*fork) */
	if (child < 0 || waitpid(child, NULL, 0) < 0)
		exit(1);
}

int main(int argc, char **argv)
{
	double seconds = seconds_asked(argc, argv);

	while (family_seconds() < seconds)
		spawn();
	return 0;
}
