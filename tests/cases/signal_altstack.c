/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;trap_on_entry;...;on_signal;burn
 * why: the handler's stack lies above the interrupted frame, and the signal hit a function's first
 * byte, where pc-1 is another function
 */
#include <signal.h>
#include <ucontext.h>

#include "case.h"

void trap_on_entry(void);

/* The neighbour ends with a different CFA rule and no padding follows it. */
__asm__(".text\n"
	".type wrong_neighbour, @function\n"
	"wrong_neighbour:\n"
	"	.cfi_startproc\n"
	"	sub $200, %rsp\n"
	"	.cfi_adjust_cfa_offset 200\n"
	"	hlt\n"
	"	.cfi_endproc\n"
	".size wrong_neighbour, . - wrong_neighbour\n"
	".globl trap_on_entry\n"
	".type trap_on_entry, @function\n"
	"trap_on_entry:\n"
	"	.cfi_startproc\n"
	"	ud2\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size trap_on_entry, . - trap_on_entry\n");

static double duration;

FRAME void on_signal(int number, siginfo_t *info, void *context)
{
	(void)number;
	(void)info;
	burn(duration);
	((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

FRAME void outer(void)
{
	trap_on_entry();
}

int main(int argc, char **argv)
{
	char room[28 << 10];
	stack_t stack = { .ss_sp = room, .ss_size = sizeof room };
	struct sigaction action = {
		.sa_sigaction = on_signal,
		.sa_flags = SA_SIGINFO | SA_ONSTACK,
	};

	duration = seconds_asked(argc, argv);
	if (sigaltstack(&stack, NULL) || sigaction(SIGILL, &action, NULL))
		return 1;
	outer();
	return 0;
}
