/*
 * build: $CC -o $OUT $SRC
 * expect: fiber_main;fiber_step;burn
 * forbid: never_called
 * root: any
 * why: the code runs on heap stacks with no real outermost frame, and stale code addresses lie
 * above each stack's top
 */
#include <ucontext.h>

#include "case.h"

enum {
	FIBERS = 4,
	STACK_WORDS = 8192,
	SPARE_WORDS = 64
};

static ucontext_t scheduler, fibers[FIBERS];

/* Never called: a stack that names it was walked past its end. */
FRAME void never_called(void)
{
	burn(0);
}

FRAME void fiber_step(void)
{
	burn(0.002);
}

FRAME void fiber_main(int index)
{
	for (;;) {
		fiber_step();
		swapcontext(&fibers[index], &scheduler);
	}
}

FRAME void make_fiber(int index)
{
	char **words = malloc((STACK_WORDS + SPARE_WORDS) * sizeof *words);

	if (!words || getcontext(&fibers[index]))
		exit(1);
	for (int i = 0; i < STACK_WORDS + SPARE_WORDS; i++)
		words[i] = (char *)never_called + 5;
	fibers[index].uc_stack.ss_sp = words;
	fibers[index].uc_stack.ss_size = STACK_WORDS * sizeof *words;
	fibers[index].uc_link = &scheduler;
	makecontext(&fibers[index], (void (*)(void))fiber_main, 1, index);
}

FRAME void outer(double seconds)
{
	double end = cpu_seconds() + seconds;

	for (int i = 0; i < FIBERS; i++)
		make_fiber(i);
	for (int i = 0; cpu_seconds() < end; i++)
		swapcontext(&scheduler, &fibers[i % FIBERS]);
}

int main(int argc, char **argv)
{
	outer(seconds_asked(argc, argv));
	return 0;
}
