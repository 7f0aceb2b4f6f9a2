#include "profile/load.h"

#include <errno.h>
#include <string.h>

#include "profile/pprof.h"

struct error *profile_read(FILE *stream, struct profile **profile)
{
	return pprof_read(stream, profile);
}

struct error *profile_load(const char *path, struct profile **profile)
{
	struct error *error;
	FILE *stream;

	if (!strcmp(path, "-"))
		return error_prefix(profile_read(stdin, profile), "standard input");
	stream = fopen(path, "re");
	if (!stream)
		return error_errno(errno, "cannot open %s", path);
	error = profile_read(stream, profile);
	fclose(stream);
	return error_prefix(error, "%s", path);
}
