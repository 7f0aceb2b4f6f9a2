/* Stacks with no end. Each function spins for a number of rounds, with a stack that loops. */
#include <signal.h>

#include "../../cases/case.h"

void frame_pointer_cycle(long rounds);
void rule_that_stands_still(long rounds);
void signal_frame_cycle(long rounds, void (*restorer)(void));

__asm__(/* No unwind data, and a stack pointer that analysis cannot follow. */
	".type frame_pointer_cycle, @function\n"
	"frame_pointer_cycle:\n"
	"	push %rbp\n"
	"	mov %rsp, %rbp\n"
	"	mov %rsp, %r8\n"
	"	and $-64, %rsp\n"
	"	lea 2f(%rip), %rax\n"
	"	push %rax\n"
	"	push %rax\n"
	"	mov %rsp, %rdx\n"
	"	push %rax\n"
	"	push %rdx\n"
	"	mov %rsp, (%rdx)\n"
	"	mov (%rbp), %r9\n"
	"	mov 8(%rbp), %r10\n"
	"	mov %rsp, (%rbp)\n"
	"	mov %rax, 8(%rbp)\n"
	"1:	call 3f\n"
	"2:	dec %rdi\n"
	"	jnz 1b\n"
	"	mov %r9, (%rbp)\n"
	"	mov %r10, 8(%rbp)\n"
	"	leave\n"
	"3:	ret\n"
	".size frame_pointer_cycle, . - frame_pointer_cycle\n"

	/* The caller has the same stack pointer, and is at the same place. */
	".type rule_that_stands_still, @function\n"
	"rule_that_stands_still:\n"
	"	.cfi_startproc\n"
	"	lea 2f(%rip), %rax\n"
	"	mov %rax, -8(%rsp)\n"
	"	.cfi_def_cfa %rsp, 0\n"
	"1:	dec %rdi\n"
	"2:	jnz 1b\n"
	"	.cfi_def_cfa %rsp, 8\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size rule_that_stands_still, . - rule_that_stands_still\n"

	/* It returns to libc's trampoline, with a context in which it is itself interrupted. */
	".type signal_frame_cycle, @function\n"
	"signal_frame_cycle:\n"
	"	.cfi_startproc\n"
	"	sub $1024, %rsp\n"
	"	.cfi_def_cfa_offset 1032\n"
	"	lea 1f(%rip), %rax\n"
	"	mov %rsi, (%rsp)\n"
	"	mov %rsp, 168(%rsp)\n"
	"	mov %rax, 176(%rsp)\n"
	"	.cfi_def_cfa_offset 8\n"
	"1:	dec %rdi\n"
	"	jnz 1b\n"
	"	add $1024, %rsp\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size signal_frame_cycle, . - signal_frame_cycle\n");

static void (*trampoline)(void);

static void note_trampoline(int number)
{
	(void)number;
	trampoline = (void (*)(void))__builtin_return_address(0);
}

int main(void)
{
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = note_trampoline }, NULL);
	raise(SIGUSR1);
	FOR_CPU_SECONDS(0.08)
		frame_pointer_cycle(500000);
	FOR_CPU_SECONDS(0.08)
		rule_that_stands_still(1000000);
	FOR_CPU_SECONDS(0.08)
		signal_frame_cycle(1000000, trampoline);
	burn(0.08);
	return 0;
}
