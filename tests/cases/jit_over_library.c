/*
 * build: $CC -DLIBRARY -shared -fPIC -o $OUT.so $SRC && $CC -o $OUT $SRC
 * root: any
 * forbid: evicted
 * why: generated code runs at the address of a function in a library that is still half mapped
 */
#include "case.h"

#ifdef LIBRARY

FRAME void evicted(void)
{
	spin(1000);
	spin(1001);
}

FRAME void used(double seconds)
{
	burn(seconds);
}

#else

#include <dlfcn.h>
#include <stdint.h>
#include <string.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
	/* 1: dec %edi; jnz 1b; ret */
	static const unsigned char count_down[] = { 0xff, 0xcf, 0x75, 0xfc, 0xc3 };
	void *library = dlopen(beside(argv[0], ".so"), RTLD_NOW);
	void *used = library ? dlsym(library, "used") : NULL;
	void *code = library ? dlsym(library, "evicted") : NULL;
	void *page = (void *)((uintptr_t)code & -4096UL);

	if (!used || !code)
		return 1;
	((void (*)(double))used)(seconds_asked(argc, argv) / 4);
	if (mmap(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC,
		 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != page)
		return 1;
	memcpy(code, count_down, sizeof count_down);
	FOR_CPU_SECONDS(seconds_asked(argc, argv) * 3 / 4)
		((void (*)(int))code)(1000000);
	/* The library's destructors are gone. */
	_Exit(0);
}

#endif
