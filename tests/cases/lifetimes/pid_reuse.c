/*
 * build: set -- -no-pie -fno-pie -fno-toplevel-reorder $SRC; $CC -o $OUT.a "$@" && $CC -DTWIN_B -o $OUT.b "$@"
 * run: $OUT.a $SECONDS $OUT.b
 * forbid: decoy decoy_caller
 * why: two programs with different code at the same addresses take turns at one process id
 */
#include <linux/sched.h>
#include <signal.h>
#include <stdint.h>
#include <sys/syscall.h>

#include "family.h"
#include "twins.h"

/* Run it in a PID namespace of its own, where this id is free. */
static pid_t fork_as_500(void)
{
	pid_t id = 500;
	struct clone_args how = { .exit_signal = SIGCHLD,
				  .set_tid = (uintptr_t)&id,
				  .set_tid_size = 1 };

	return (pid_t)syscall(SYS_clone3, &how, sizeof how);
}

int main(int argc, char **argv)
{
	if (argc != 3) {
#ifdef TWIN_B
		b_outer(varied_rounds() + 4000000);
#else
		a_outer(varied_rounds() + 4000000);
#endif
		return 0;
	}
	for (int turn = 0; family_seconds() < seconds_asked(argc, argv); turn ^= 2) {
		pid_t child = fork_as_500();

		if (!child)
			REQUIRE(!execl(argv[turn], argv[turn], NULL));
		await(child);
	}
	return 0;
}
