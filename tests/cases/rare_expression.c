/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;scrambled;burn
 * why: the CFA is a DWARF expression with a branch and bit operations, which no table row can hold
 */
#include "case.h"

void scrambled(void (*callback)(double), double seconds);

__asm__(".text\n"
	".type scrambled, @function\n"
	"scrambled:\n"
	"	.cfi_startproc\n"
	"	push %rbx\n"
	"	.cfi_adjust_cfa_offset 8\n"
	"	.cfi_offset %rbx, -16\n"
	"	lea 16(%rsp), %rbx\n"
	"	shl $1, %rbx\n"
	"	not %rbx\n"
	/* def_cfa_expression: breg3 0; not; dup; bra +1; neg; lit1; shr */
	"	.cfi_escape 0x0f, 10, 0x73, 0, 0x20, 0x12, 0x28, 1, 0, 0x1f, 0x31, 0x25\n"
	"	sub $64, %rsp\n"
	"	call *%rdi\n"
	"	add $64, %rsp\n"
	"	.cfi_def_cfa %rsp, 16\n"
	"	pop %rbx\n"
	"	.cfi_adjust_cfa_offset -8\n"
	"	.cfi_restore %rbx\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size scrambled, . - scrambled\n");

FRAME void outer(double seconds)
{
	scrambled(burn, seconds);
}

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
