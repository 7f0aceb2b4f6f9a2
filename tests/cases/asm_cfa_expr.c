/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;rbp_based;asm_rounds
 * why: assembly spends a third of its time each with CFA = rax+8, *(rsp+16)+8 and *(rsp+8*r9)+8,
 * all with rbp used as data
 */
#include "case.h"

void asm_rounds(long count);

__asm__(".text\n"
	".globl asm_rounds\n"
	".type asm_rounds, @function\n"
	"asm_rounds:\n"
	"	.cfi_startproc\n"
	"	mov %rsp, %rax\n"
	"	.cfi_def_cfa_register %rax\n"
	"	push %rbp\n"
	"	.cfi_offset %rbp, -16\n"
	"	sub $256, %rsp\n"
	"	and $-64, %rsp\n"
	"	mov %rdi, %rbp\n"
	"1:	imul %rdx, %rdx\n"
	"	dec %rbp\n"
	"	jnz 1b\n"

	"	mov %rax, 16(%rsp)\n"
	/* def_cfa_expression: breg7 16; deref; plus_uconst 8 */
	"	.cfi_escape 0x0f, 5, 0x77, 16, 0x06, 0x23, 8\n"
	"	xor %eax, %eax\n"
	"	mov %rdi, %rbp\n"
	"2:	imul %rdx, %rdx\n"
	"	dec %rbp\n"
	"	jnz 2b\n"

	"	mov $11, %r9d\n"
	"	mov 16(%rsp), %rcx\n"
	"	mov %rcx, (%rsp,%r9,8)\n"
	/* def_cfa_expression: breg7 0; breg9 0; lit8; mul; plus; deref; plus_uconst 8 */
	"	.cfi_escape 0x0f, 10, 0x77, 0, 0x79, 0, 0x38, 0x1e, 0x22, 0x06, 0x23, 8\n"
	"	movq $0, 16(%rsp)\n"
	"	mov %rdi, %rbp\n"
	"3:	imul %rdx, %rdx\n"
	"	dec %rbp\n"
	"	jnz 3b\n"

	"	mov (%rsp,%r9,8), %rsi\n"
	"	.cfi_def_cfa %rsi, 8\n"
	"	mov -8(%rsi), %rbp\n"
	"	.cfi_restore %rbp\n"
	"	mov %rsi, %rsp\n"
	"	.cfi_def_cfa_register %rsp\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size asm_rounds, . - asm_rounds\n");

/* The array ties this frame to rbp, so the saved rbp has to be recovered. */
FRAME void rbp_based(int size, double seconds)
{
	char variable[size];

	HOLD(variable);
	FOR_CPU_SECONDS(seconds)
		asm_rounds(300000);
}

FRAME void outer(double seconds)
{
	rbp_based(100, seconds);
}

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
