#include "views/annotate/source_file.h"

#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/open.h"

/* No file has these ids. */
#define STRANGER ((struct author){ (uid_t)-1, (gid_t)-1 })

/* The first user other than root who owns a part of the path, and so decides where it leads. */
static bool find_author(const char *program, struct author *author)
{
	char part[PATH_MAX];
	struct stat status;

	for (size_t size = 0; program[0] == '/' && program[size];) {
		size += 1 + strcspn(program + size + 1, "/");
		(void)snprintf(part, sizeof part, "%.*s", (int)size, program);
		if (lstat(part, &status))
			return false;
		*author = (struct author){ status.st_uid, status.st_gid };
		if (status.st_uid)
			return true;
	}
	return false;
}

/* Goes by the name that the file really has, whatever links led to it. */
static bool is_named_as_source(int fd)
{
	static const char endings[] =
		" .c .h .cc .cpp .cxx .hh .hpp .hxx .tcc .inc .inl .s .S .asm "
		".rs .go .zig .d .f .f90 .m .swift .java .kt .scala .py .pyx "
		".lua .js .mjs .cjs .ts ";
	char link[32], path[PATH_MAX] = "", word[16];
	const char *ending;

	(void)snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	ending = readlink(link, path, sizeof path - 1) > 0 ? strrchr(path, '.') : NULL;
	return ending && !strchr(ending, ' ') &&
	       snprintf(word, sizeof word, " %s ", ending) < (int)sizeof word &&
	       strstr(endings, word);
}

struct error *source_file_open(const char *program, const char *path, int *fd)
{
	struct author author = { 0 };
	AUTO_FD found = -1;
	struct error *error;

	if (geteuid() != 0 || find_author(program, &author))
		return open_for_author(author, -1, path, fd);
	/* It may be root's, but also a script, or from a container or another machine. */
	error = open_for_author(STRANGER, -1, path, fd);
	if (!error)
		return NULL;
	error_destroy(error);
	TRY(open_for_author(author, -1, path, &found));
	if (!is_named_as_source(found))
		return error_with_code(EACCES, "%s: is private, and not named like source code",
				       path);
	*fd = take_fd(&found);
	return NULL;
}
