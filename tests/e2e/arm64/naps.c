/* 50 times: sleeps for 10 ms, leaks 1,000 bytes, and frees 300. */
#include <unistd.h>

#include "case.h"

FRAME void nap(void)
{
	usleep(10000);
}

FRAME void *allocate(size_t size)
{
	return malloc(size);
}

int main(void)
{
	for (int i = 0; i < 50; i++) {
		nap();
		HOLD(allocate(1000));
		free(allocate(300));
	}
	return 0;
}
