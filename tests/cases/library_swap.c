/*
 * build: set -- -DLIBRARY -shared -fPIC -Wl,-Bsymbolic -fno-toplevel-reorder $SRC; $CC -o $OUT.a "$@" && $CC -DTWIN_B -o $OUT.b "$@" && $CC -o $OUT $SRC
 * root: any
 * forbid: decoy decoy_caller
 * why: two libraries with different frame layouts take turns at one address
 */
#include <dlfcn.h>

#include "case.h"

#ifdef LIBRARY
#include "twins.h"
#else

INLINE void use(const char *path, const char *function)
{
	static void *only_base;
	void *library = dlopen(path, RTLD_NOW);
	void *entry = library ? dlsym(library, function) : NULL;
	Dl_info found;

	if (!entry || !dladdr(entry, &found))
		exit(1);
	if (only_base && found.dli_fbase != only_base) {
		fputs("the libraries did not land at one address\n", stderr);
		exit(1);
	}
	only_base = found.dli_fbase;
	((void (*)(int))entry)(varied_rounds());
	dlclose(library);
}

FRAME void use_a(const char *program)
{
	use(beside(program, ".a"), "a_outer");
}

FRAME void use_b(const char *program)
{
	use(beside(program, ".b"), "b_outer");
}

int main(int argc, char **argv)
{
	FOR_CPU_SECONDS(seconds_asked(argc, argv)) {
		use_a(argv[0]);
		use_b(argv[0]);
	}
	return 0;
}

#endif
