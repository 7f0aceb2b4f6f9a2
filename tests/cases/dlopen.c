/*
 * build: $CC -DLIBRARY -shared -fPIC -o $OUT.so $SRC && $CC -o $OUT $SRC
 * expect: main;in_library;called_back;burn
 * why: a library is loaded in mid-run, calls back into the program, and is gone before the end
 */
#include <dlfcn.h>

#include "case.h"

typedef void work(double seconds);
typedef void entry(work *callback, double seconds);

#ifdef LIBRARY

FRAME void in_library(work *callback, double seconds)
{
	char room[300];

	HOLD(room);
	callback(seconds);
}

#else

FRAME void called_back(double seconds)
{
	burn(seconds);
}

int main(int argc, char **argv)
{
	double seconds = seconds_asked(argc, argv);
	void *library;

	/* Long enough for the recording to have settled on the mappings so far. */
	FOR_CPU_SECONDS(seconds * 0.05)
		spin(200000);
	library = dlopen(beside(argv[0], ".so"), RTLD_NOW);
	if (!library)
		return 1;
	((entry *)dlsym(library, "in_library"))(called_back, seconds * 0.95);
	return dlclose(library);
}

#endif
