/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;burn
 * why: nothing; it is run under many names. With a second argument, it gives ksmd work and sleeps.
 */
#include <sys/mman.h>
#include <unistd.h>

#include "../../cases/case.h"

FRAME void outer(double seconds)
{
	burn(seconds);
}

static int offer_pages(void)
{
	const size_t size = 1 << 20;
	unsigned *words =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	if (words == MAP_FAILED || madvise(words, size, MADV_MERGEABLE))
		return 1;
	for (unsigned i = 0; i < size / sizeof *words; i++)
		words[i] = i;
	return pause();
}

int main(int argc, char **argv)
{
	if (argc > 2)
		return offer_pages();
	outer(seconds_asked(argc, argv));
	return 0;
}
