/*
 * build: $CC -o $OUT $SRC
 * why: each of many processes works for a millisecond; the last line is the CPU time of them all
 */
#include <spawn.h>

#include "family.h"

static pid_t zombie;

FRAME void in_child(void)
{
	work(0.001);
	_exit(0);
}

FRAME void start_child(char *program, const char *how)
{
	char *arguments[] = { program, NULL };
	pid_t child = 0;

	if (!strcmp(how, "posix_spawn")) {
		REQUIRE(!posix_spawn(&child, program, NULL, NULL, arguments, environ));
	} else if (!strcmp(how, "vfork")) {
		child = vfork(); /* NOLINT(clang-analyzer-*fork): vfork is the subject. */
		if (!child) {
			execv(program, arguments);
			_exit(1);
		}
	} else {
		child = fork();
		if (!child && !strcmp(how, "exec"))
			REQUIRE(!execv(program, arguments));
		if (!child)
			in_child();
	}
	/* A child that is reaped at once may still be running, and its exit is then not counted. */
	REQUIRE(!waitid(P_PID, (id_t)child, &(siginfo_t){ 0 }, WEXITED | WNOWAIT));
	if (zombie)
		await(zombie);
	zombie = child;
}

/* brief fork|exec|vfork|posix_spawn COUNT */
int main(int argc, char **argv)
{
	double before;

	if (argc < 3)
		in_child();
	pause_for_test();
	before = family_seconds();
	for (long left = strtol(argv[2], NULL, 10); left > 0; left--)
		start_child(argv[0], argv[1]);
	await(zombie);
	printf("%f\n", family_seconds() - before);
	return 0;
}
