/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the work is done by a forked child that is PID 1 of a new namespace, under an empty root
 * where none of its mapped paths exist
 */
#include <sched.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "chain.h"

int main(int argc, char **argv)
{
	char root[] = "/tmp/empty-root.XXXXXX";
	int status;
	pid_t child;

	if (!mkdtemp(root) || chdir(root) || rmdir(root))
		return 1;
	if (unshare(CLONE_NEWPID) && unshare(CLONE_NEWUSER | CLONE_NEWPID))
		perror("pid_namespace: running without a namespace");
	child = fork();
	if (child == 0) {
		if (chroot("."))
			perror("pid_namespace: running without a new root");
		outer(seconds_asked(argc, argv));
		_exit(0);
	}
	return child < 0 || waitpid(child, &status, 0) < 0 || status;
}
