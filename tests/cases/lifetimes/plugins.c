/*
 * build: $CC -DLIBRARY -shared -fPIC -Wl,--build-id=none -o $OUT.so $SRC && $CC -o $OUT $SRC
 * expect: main;plugin;work
 * why: libraries work one after another, and all stay loaded, so their tables add up
 */
#include <dlfcn.h>

#include "family.h"

#ifdef LIBRARY
FRAME void plugin(double seconds)
{
	work(seconds);
}
#else
/* plugins SECONDS_EACH LIBRARY... */
int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);

		REQUIRE(library);
		((void (*)(double))dlsym(library, "plugin"))(seconds_asked(argc, argv));
	}
	return 0;
}
#endif
