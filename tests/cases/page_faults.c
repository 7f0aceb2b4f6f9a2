/*
 * build: $CC -o $OUT $SRC
 * expect: main;touch_pages
 * forbid: wrong_neighbour
 * why: the kernel is entered by a fault on a function's first byte, which is no return address
 */
#include <sys/mman.h>

#include "case.h"

void touch(char *page);

__asm__(".text\n"
	".type wrong_neighbour, @function\n"
	"wrong_neighbour:\n"
	"	.cfi_startproc\n"
	"	sub $200, %rsp\n"
	"	.cfi_adjust_cfa_offset 200\n"
	"	hlt\n"
	"	.cfi_endproc\n"
	".size wrong_neighbour, . - wrong_neighbour\n"
	".type touch, @function\n"
	"touch:\n"
	"	.cfi_startproc\n"
	"	movb $1, (%rdi)\n"
	"	ret\n"
	"	.cfi_endproc\n"
	".size touch, . - touch\n");

FRAME void touch_pages(double seconds)
{
	static _Alignas(4096) char pages[256][4096];

	FOR_CPU_SECONDS(seconds) {
		for (int i = 0; i < 256; i++)
			touch(pages[i]);
		madvise(pages, sizeof pages, MADV_DONTNEED);
	}
}

int main(int argc, char **argv)
{
	touch_pages(seconds_asked(argc, argv));
	return 0;
}
