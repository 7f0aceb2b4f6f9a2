/*
 * build: $CC -fno-asynchronous-unwind-tables -o $OUT $SRC
 * why: anonymous code spends its time in prologues, epilogues and a leaf with no frame; its caller
 *      has no unwind data, and libc has, so each stack needs all three methods
 */
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "case.h"

/* Each function has 64 bytes, so an address tells which it is. The first loops %edi times. */
__asm__(".pushsection .rodata\n"
	".p2align 6\n"
	"template: push %rbp; mov %rsp, %rbp; push %rbx; push %r12; mov %edi, %ebx\n"
	"1: call 2f; dec %ebx; jnz 1b\n"
	"pop %r12; pop %rbx; pop %rbp; ret\n"
	".p2align 6\n"
	"2: push %rbp; imul %eax, %eax; mov %rsp, %rbp; sub $32, %rsp; imul %eax, %eax\n"
	"call 3f; call 4f; leave; imul %eax, %eax; ret\n"
	".p2align 6\n"
	"3: imul %eax, %eax; imul %eax, %eax; add $1, %eax; ret\n"
	".p2align 6\n"
	"4: push %rbp; mov %rsp, %rbp; imul %eax, %eax; pop %rbp; ret\n"
	".p2align 6\n"
	".popsection");

extern const char template[256];

static FRAME void enter(void (*code)(int), double seconds)
{
	FOR_CPU_SECONDS(seconds)
		code(100000);
}

int main(int argc, char **argv)
{
	void *code = mmap(NULL, sizeof template, PROT_READ | PROT_WRITE | PROT_EXEC,
			  MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (code == MAP_FAILED)
		return 1;
	memcpy(code, template, sizeof template);
	enter((void (*)(int))code, seconds_asked(argc, argv));
	/* Anonymous code can be read only while its process lives, and some walks need it. */
	usleep(300000);
	return 0;
}
