#include "agent/archive.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/numbers.h"
#include "profile/pprof.h"

#define START_FORMAT "unspool-%Y%m%dT%H%M%S."
/* The year 2106. Two such times add up within 63 bits of nanoseconds. */
#define MOST_SECONDS UINT32_MAX

const char *archive_name(const struct archive_file *file, char name[ARCHIVE_NAME_SIZE])
{
	time_t seconds = file->start / (int64_t)SECOND;
	struct tm utc;
	size_t length = strftime(name, ARCHIVE_NAME_SIZE, START_FORMAT, gmtime_r(&seconds, &utc));

	snprintf(name + length, ARCHIVE_NAME_SIZE - length, "%03" PRIu64 "Z-%" PRIu64 "ms.pb.gz",
		 (uint64_t)file->start % SECOND / MILLISECOND,
		 (uint64_t)file->duration / MILLISECOND);
	return name;
}

/* False for any name that archive_name() would not give. */
static bool parse_name(const char *name, struct archive_file *file)
{
	struct tm utc = { 0 };
	char *rest = strptime(name, START_FORMAT, &utc), again[ARCHIVE_NAME_SIZE];
	uint64_t seconds, fraction, duration;

	if (!rest)
		return false;
	seconds = (uint64_t)timegm(&utc);
	fraction = strtoull(rest, &rest, 10);
	if (strncmp(rest, "Z-", 2) != 0)
		return false;
	duration = strtoull(rest + 2, NULL, 10);
	if (seconds > MOST_SECONDS || fraction >= 1000 || duration / 1000 > MOST_SECONDS)
		return false;
	*file = (struct archive_file){ (int64_t)(seconds * SECOND + fraction * MILLISECOND),
				       .duration = (int64_t)(duration * MILLISECOND) };
	return !strcmp(archive_name(file, again), name);
}

static int earliest_first(const void *left, const void *right)
{
	const struct archive_file *a = left, *b = right;

	return a->start != b->start ? COMPARE(a->start, b->start)
				    : COMPARE(a->duration, b->duration);
}

static struct error *add_entries(struct archive *archive, DIR *entries, const char *path,
				 int64_t since, int64_t until)
{
	for (;;) {
		const struct dirent *entry;
		struct archive_file file;
		struct stat status;

		errno = 0;
		entry = readdir(entries);
		if (!entry)
			return errno ? error_errno(errno, "cannot list %s", path) : NULL;
		if (!parse_name(entry->d_name, &file) || file.start >= until ||
		    file.start + file.duration <= since ||
		    fstatat(dirfd(entries), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
		    !S_ISREG(status.st_mode))
			continue;
		file.size = (uint64_t)status.st_size;
		TRY(VECTOR_PUSH(&archive->files, file));
	}
}

struct error *archive_list(struct archive *archive, int directory, const char *path, int64_t since,
			   int64_t until)
{
	AUTO_FD fd = openat(directory, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *entries = fd < 0 ? NULL : fdopendir(fd);
	struct error *error;

	if (!entries)
		return error_errno(errno, "cannot list %s", path);
	take_fd(&fd);
	archive->files.count = 0;
	error = add_entries(archive, entries, path, since, until);
	closedir(entries);
	VECTOR_SORT(&archive->files, earliest_first);
	return error;
}

struct error *archive_add(struct archive *archive, struct archive_file file)
{
	size_t place = VECTOR_UPPER_BOUND(&archive->files, start, file.start);

	TRY(VECTOR_RESERVE(&archive->files, 1));
	memmove(&archive->files.items[place + 1], &archive->files.items[place],
		(archive->files.count++ - place) * sizeof file);
	archive->files.items[place] = file;
	return NULL;
}

void archive_remove(struct archive *archive, size_t index)
{
	memmove(&archive->files.items[index], &archive->files.items[index + 1],
		(--archive->files.count - index) * sizeof *archive->files.items);
}

void archive_deinit(struct archive *archive)
{
	VECTOR_DEINIT(&archive->files);
}

struct error *archive_read(int directory, const char *name, struct profile **profile)
{
	AUTO_FD fd = openat(directory, name, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
	FILE *stream = fd < 0 ? NULL : fdopen(fd, "r");
	struct error *error;

	if (!stream)
		return error_errno(errno, "cannot open it");
	take_fd(&fd);
	error = pprof_read(stream, profile);
	fclose(stream);
	return error;
}
