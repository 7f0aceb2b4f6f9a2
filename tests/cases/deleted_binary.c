/*
 * build: $CC -o $OUT $SRC
 * expect: main;outer;inner;burn
 * why: the running file was unlinked before it was executed, so its path opens nothing and its
 * contents vanish at exit
 */
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/sendfile.h>
#include <sys/stat.h>
#include <unistd.h>

#include "chain.h"

int main(int argc, char **argv)
{
	char path[PATH_MAX] = "";
	char *arguments[] = { argv[0], argc > 1 ? argv[1] : "1", "copy", NULL };
	int self, copy;
	ssize_t sent;

	if (argc > 2) {
		outer(seconds_asked(argc, argv));
		return 0;
	}
	/* The copy goes beside the program, where execution is surely allowed. */
	if (readlink("/proc/self/exe", path, sizeof path - 8) < 0)
		return 1;
	memcpy(path + strlen(path), ".XXXXXX", 8);
	self = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	copy = mkstemp(path);
	if (self < 0 || copy < 0)
		return 1;
	while ((sent = sendfile(copy, self, NULL, 1 << 20)) > 0)
		;
	fchmod(copy, 0700);
	close(copy);
	copy = open(path, O_RDONLY | O_CLOEXEC);
	unlink(path);
	if (sent == 0)
		fexecve(copy, arguments, environ);
	return 1;
}
