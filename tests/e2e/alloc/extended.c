/* jemalloc's own functions. The sizes are listed in test_alloc.py. */
#include <jemalloc/jemalloc.h>

__attribute__((noinline, noclone)) static int extended(void)
{
	void *block = rallocx(mallocx(100, 0), 1000, 0);

	dallocx(mallocx(20, MALLOCX_ZERO), 0);
	sdallocx(mallocx(3, 0), 3, 0);
	/* The first fits in the block's size class, and the second cannot. */
	return xallocx(block, 1010, 0, 0) < 1010 || xallocx(block, 50000, 0, 0) >= 50000;
}

int main(void)
{
	return extended();
}
