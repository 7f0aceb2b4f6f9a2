/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;...;on_first;...;on_second;burn
 * why: a handler on the ordinary stack is interrupted by another, on a stack in the data segment
 */
#include <signal.h>

#include "case.h"

static double duration;
static char other_stack[64 << 10];

FRAME void on_second(int number)
{
	(void)number;
	burn(duration);
}

FRAME void on_first(int number)
{
	(void)number;
	raise(SIGUSR2);
}

FRAME void outer(void)
{
	raise(SIGUSR1);
}

int main(int argc, char **argv)
{
	stack_t stack = { .ss_sp = other_stack, .ss_size = sizeof other_stack };
	struct sigaction first = { .sa_handler = on_first };
	struct sigaction second = { .sa_handler = on_second, .sa_flags = SA_ONSTACK };

	duration = seconds_asked(argc, argv);
	if (sigaltstack(&stack, NULL) || sigaction(SIGUSR1, &first, NULL) ||
	    sigaction(SIGUSR2, &second, NULL))
		return 1;
	outer();
	return 0;
}
