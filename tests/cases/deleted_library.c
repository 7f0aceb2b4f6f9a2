/*
 * build: $CC -DLIBRARY -shared -fPIC -o $OUT.so $SRC && $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the library is unlinked as soon as it is loaded, and only its mappings lead to it
 */
#ifdef LIBRARY
#include "chain.h"
#else

#include <dlfcn.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "case.h"

int main(int argc, char **argv)
{
	int original = open(beside(argv[0], ".so"), O_RDONLY), copy;
	char path[PATH_MAX];
	void *library, *entry;

	snprintf(path, sizeof path, "%s.XXXXXX", argv[0]);
	copy = mkstemp(path);
	if (sendfile(copy, original, NULL, 1 << 30) <= 0 || close(copy))
		return 1;
	library = dlopen(path, RTLD_NOW);
	unlink(path);
	entry = library ? dlsym(library, "outer") : NULL;
	if (!entry)
		return 1;
	((void (*)(double))entry)(seconds_asked(argc, argv));
	return 0;
}

#endif
