/*
 * build: $CC -o $OUT $SRC
 * expect: main;provoke
 * why: samples land while the kernel builds a signal frame, in the trampoline, and in sigreturn
 */
#include <signal.h>

#include "case.h"

FRAME void on_signal(int number)
{
	(void)number;
	spin(1000);
}

FRAME void provoke(double seconds)
{
	FOR_CPU_SECONDS(seconds) {
		for (int i = 0; i < 100; i++)
			raise(SIGUSR1);
	}
}

int main(int argc, char **argv)
{
	struct sigaction action = { .sa_handler = on_signal };

	if (sigaction(SIGUSR1, &action, NULL))
		return 1;
	provoke(seconds_asked(argc, argv));
	return 0;
}
