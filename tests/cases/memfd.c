/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the running file is a memfd, which never had a path and has no descriptor left
 */
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

#include "chain.h"

int main(int argc, char **argv)
{
	char *arguments[] = { argv[0], argc > 1 ? argv[1] : "1", "copy", NULL };
	int copy;

	if (argc > 2) {
		outer(seconds_asked(argc, argv));
		return 0;
	}
	copy = memfd_create("program", MFD_CLOEXEC);
	if (sendfile(copy, open("/proc/self/exe", O_RDONLY | O_CLOEXEC), NULL, 1 << 30) > 0)
		fexecve(copy, arguments, environ);
	return 1;
}
