/*
 * build: $CC -o $OUT $SRC
 * why: each function causes a known number of one kind of event
 */
#include <sched.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "case.h"

enum {
	PAGE = 4096,
	PAGES = 600,
	CALLS = 1000,
	NAPS = 50
};

FRAME void touch(volatile char *memory)
{
	for (size_t i = 0; i < PAGES; i++)
		memory[i * PAGE] = 1;
}

FRAME void ask(void)
{
	for (int i = 0; i < CALLS; i++)
		syscall(SYS_getppid);
}

static long switches(void)
{
	struct rusage usage;

	getrusage(RUSAGE_SELF, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

FRAME void nap(void)
{
	for (int i = 0; i < NAPS; i++)
		usleep(1000);
}

int main(void)
{
	size_t size = (size_t)PAGES * PAGE;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	cpu_set_t here;
	long before;

	/* -c counts on each CPU. */
	CPU_ZERO(&here);
	CPU_SET(sched_getcpu(), &here);
	if (memory == MAP_FAILED || sched_setaffinity(0, sizeof here, &here))
		return 1;
	madvise(memory, size, MADV_NOHUGEPAGE);
	touch(memory);
	ask();
	before = switches();
	nap();
	printf("%ld\n", switches() - before);
	return 0;
}
