/* Turns its shadow stack on and spins below code that has no rule. Exits with 77 if it cannot. */
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	SHSTK_ENABLE = 0x5001,
	SHSTK = 1
};

long opaque(long (*function)(void), long depth);
long spin(void);
void caller(void);

__asm__(".text; .p2align 4; .type opaque, @function; opaque:\n"
	"push %rbp; mov $1, %ebp; and $1, %esi; shl $4, %esi; sub %rsi, %rsp; push %rsi; push "
	"%rsi\n"
	"call *%rdi; pop %rcx; pop %rcx; add %rcx, %rsp; pop %rbp; ret; .size opaque, . - opaque");

long spin(void)
{
	static volatile long count;

	while (count++ % 1000000 || clock() < CLOCKS_PER_SEC / 2)
		;
	return count;
}

__attribute__((noinline)) void caller(void)
{
	_exit(!opaque(spin, 1));
}

int main(void)
{
	long result = SYS_arch_prctl;

	/* Inline, because no function that was called before this can return. */
	__asm__ volatile("syscall"
			 : "+a"(result)
			 : "D"(SHSTK_ENABLE), "S"(SHSTK)
			 : "rcx", "r11", "memory");
	if (result)
		return 77;
	caller();
}
