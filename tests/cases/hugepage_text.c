/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the hot code is replaced at run time by an anonymous copy at the same address, as huge-page
 * remappers do, so its mapping names no file
 */
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define INNER_PLACE __attribute__((section("hot_text"), aligned(4096)))
#define OUTER_PLACE INNER_PLACE

static INNER_PLACE void burn(double seconds);

#include "chain.h"

extern char __start_hot_text[], __stop_hot_text[];

/* The range is too small to get a huge page; the mapping looks the same. */
static int remap_hot_text(void)
{
	char *start = __start_hot_text;
	size_t size = ((size_t)(__stop_hot_text - start) + 4095) & ~4095UL;
	char *copy = malloc(size);

	if (!copy)
		return -1;
	memcpy(copy, start, size);
	if (mmap(start, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1,
		 0) == MAP_FAILED)
		return -1;
	madvise(start, size, MADV_HUGEPAGE);
	memcpy(start, copy, size);
	free(copy);
	return mprotect(start, size, PROT_READ | PROT_EXEC);
}

int main(int argc, char **argv)
{
#ifdef LATE
	int failed;

	/* The kernel gets the file's rules, and the profiler is held up while the copy begins. */
	outer(0.3);
	kill(getppid(), SIGSTOP);
	failed = remap_hot_text();
	outer(0.1);
	kill(getppid(), SIGCONT);
#else
	int failed = remap_hot_text();
#endif

	if (failed)
		return 1;
	outer(seconds_asked(argc, argv));
	return 0;
}
