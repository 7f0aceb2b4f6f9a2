/*
 * build: $CC -m32 -nostdlib -static -fno-pie -o $OUT $SRC
 * why: a 32-bit process has other registers and another word size than the walker knows
 */
__attribute__((noipa)) void count_down(void)
{
	for (unsigned left = 500000000; left; left--)
		__asm__ volatile("" : "+r"(left));
}

void _start(void) /* NOLINT(*-reserved-identifier,cert-dcl*): the linker's name for the entry. */
{
	count_down();
	__asm__ volatile("int $0x80" : : "a"(1), "b"(0));
}
