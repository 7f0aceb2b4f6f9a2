/*
 * build: $CC -o $OUT $SRC && cp $OUT $OUT.s && chown 65534 $OUT.s && chmod u+s $OUT.s
 * why: perf drops the events of a task that executes a set-user-ID file, so no record follows
 */
#include "family.h"

FRAME void as_another_user(double seconds)
{
	REQUIRE(geteuid() != getuid());
	work(seconds);
}

/* set_user_id SECONDS [COMMAND...]: works, or runs the command in a child, as another user. */
int main(int argc, char **argv)
{
	pid_t child;

	if (geteuid() == getuid()) {
		pause_for_test();
		REQUIRE(!execv(beside(argv[0], ".s"), argv));
	}
	if (argc <= 2) {
		as_another_user(seconds_asked(argc, argv));
		return 0;
	}
	REQUIRE(!seteuid(getuid()));
	child = fork();
	if (!child)
		REQUIRE(!execv(argv[2], argv + 2));
	await(child);
	return 0;
}
