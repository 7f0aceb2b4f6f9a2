#include "cli/period.h"

#include <errno.h>
#include <fcntl.h>

#include "agent/archive.h"
#include "base/clock.h"
#include "cli/cli.h"

enum {
	TIME_TEXT_SIZE = 40
};

static const char *local_text(int64_t time, char text[TIME_TEXT_SIZE])
{
	time_t seconds = time / (int64_t)SECOND;
	struct tm local;

	strftime(text, TIME_TEXT_SIZE, "%F %T %z", localtime_r(&seconds, &local));
	return text;
}

static struct error *explain_nothing(int fd, const char *directory)
{
	AUTO(archive) all = { 0 };
	const struct archive_file *last;
	char from[TIME_TEXT_SIZE], to[TIME_TEXT_SIZE];

	TRY(archive_list(&all, fd, directory, INT64_MIN, INT64_MAX));
	if (!all.files.count)
		return error_new("%s is a directory with no profiles from `unspool agent`; name "
				 "any others as files",
				 directory);
	last = &all.files.items[all.files.count - 1];
	return error_new("%s has no profile from that time; it covers %s to %s", directory,
			 local_text(all.files.items[0].start, from),
			 local_text(last->start + last->duration, to));
}

struct error *period_read_directory(struct period period, const char *directory,
				    struct error *(*take_profile)(void *context,
								  struct profile **profile),
				    void *context)
{
	AUTO_FD fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	AUTO(archive) archive = { 0 };
	size_t taken = 0;

	if (fd < 0)
		return error_errno(errno, "cannot open %s", directory);
	TRY(archive_list(&archive, fd, directory, period.since, period.until));
	if (!archive.files.count)
		return explain_nothing(fd, directory);
	VECTOR_EACH(file, &archive.files) {
		AUTO_PTR(profile) profile = NULL;
		char name[ARCHIVE_NAME_SIZE];
		struct error *error = archive_read(fd, archive_name(file, name), &profile);

		if (!error) {
			TRY(error_prefix(take_profile(context, &profile), "%s/%s", directory,
					 name));
			taken++;
		} else if (error->code == ENOMEM) {
			return error;
		} else {
			warn_of(&cli_warnings,
				error_prefix(error, "left out %s/%s", directory, name));
		}
	}
	return taken ? NULL : error_new("none of those profiles in %s can be read", directory);
}
