#include "agent/store.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/inode.h"
#include "base/numbers.h"
#include "base/output.h"
#include "profile/pprof.h"

/* A lock on the directory itself could be taken by anyone who may read it. */
#define LOCK_NAME ".unspool-agent.lock"

enum {
	MOST_WAITING_BYTES = 4 << 20,
	/* Listing finds what others have deleted. A large directory is listed less often. */
	FILES_LISTED_A_SAVE = 200,
};

static void close_directory(struct store *store)
{
	fd_cleanup(&store->lock);
	fd_cleanup(&store->directory);
	store->lock = store->directory = -1;
}

static struct error *list(struct store *store)
{
	store->saves_since_listing = 0;
	return archive_list(&store->archive, store->directory, store->path, INT64_MIN, INT64_MAX);
}

/* Profiles show kernel addresses and what everyone runs, so the last directory is private. */
static struct error *make_directories(const char *path)
{
	AUTO_FREE char *copy = strdup(path);

	if (!copy)
		return error_no_memory();
	for (char *slash = strchr(copy, '/'); slash && slash[strspn(slash, "/")];
	     slash = strchr(slash + 1, '/')) {
		*slash = '\0';
		mkdir(copy, 0755);
		*slash = '/';
	}
	if (mkdir(path, 0700) && errno != EEXIST)
		return error_errno(errno, "cannot make the directory %s", path);
	return NULL;
}

struct error *store_open(struct store *store)
{
	AUTO_FD directory = -1;
	AUTO_FD lock = -1;

	close_directory(store);
	TRY(make_directories(store->path));
	directory = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return error_errno(errno, "cannot open the directory %s", store->path);
	lock = openat(directory, LOCK_NAME, O_RDWR | O_CREAT | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC,
		      0600);
	if (lock < 0)
		return error_errno(errno, "cannot write in %s", store->path);
	if (flock(lock, LOCK_EX | LOCK_NB))
		return errno == EWOULDBLOCK
			       ? error_with_code(EBUSY, "another agent is using %s", store->path)
			       : error_errno(errno, "cannot lock %s", store->path);
	store->directory = take_fd(&directory);
	store->lock = take_fd(&lock);
	return list(store);
}

static void stop_waiting(struct store *store)
{
	free(store->waiting.items[0].bytes);
	memmove(store->waiting.items, store->waiting.items + 1,
		--store->waiting.count * sizeof *store->waiting.items);
}

void store_deinit(struct store *store)
{
	VECTOR_EACH(profile, &store->waiting)
		free(profile->bytes);
	VECTOR_DEINIT(&store->waiting);
	archive_deinit(&store->archive);
	close_directory(store);
}

uint64_t store_size(const struct store *store)
{
	uint64_t size = 0;

	VECTOR_EACH(file, &store->archive.files)
		size += file->size;
	return size;
}

/* Someone may have removed or replaced the directory, or only our lock. */
static bool is_still_ours(const struct store *store)
{
	AUTO_FD directory = open(store->path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	struct stat held, there;

	return !fstat(store->lock, &held) &&
	       !fstatat(directory, LOCK_NAME, &there, AT_SYMLINK_NOFOLLOW) &&
	       same_inode(&held, &there);
}

/*
 * A file from the future is from before the clock was set back. After a small step it is among the
 * latest, but those from a clock that was years ahead must not stay for years.
 */
static size_t find_oldest(const struct archive *archive, int64_t now)
{
	int64_t greatest_age = now - MIN(now, archive->files.items[0].start);
	size_t future = VECTOR_UPPER_BOUND(&archive->files, start, now + greatest_age);

	return future < archive->files.count ? future : 0;
}

/* Takes both. */
static struct error *first_of(struct error *first, struct error *second)
{
	if (first)
		error_destroy(second);
	return first ?: second;
}

/*
 * The file that starts at `newest` stays, whatever its size. One that cannot be deleted is passed
 * over, or the rest would fill the disk behind it.
 */
static struct error *make_fit(struct store *store, int64_t newest)
{
	uint64_t size = store_size(store);
	struct error *error = NULL;

	while (size > store->max_size && store->archive.files.count > 1) {
		size_t oldest = find_oldest(&store->archive, newest);
		struct archive_file file = store->archive.files.items[oldest];
		char name[ARCHIVE_NAME_SIZE];
		int code = unlinkat(store->directory, archive_name(&file, name), 0) ? errno : 0;

		store->counters.deleted += !code;
		if (code && code != ENOENT)
			error = error
					?: error_errno(code, "cannot delete %s/%s", store->path,
						       name);
		else if (store->deleted)
			store->deleted(store->context, name);
		archive_remove(&store->archive, oldest);
		size -= file.size;
	}
	return error;
}

static struct error *write_durably(const struct store *store, const char *name,
				   const struct waiting_profile *profile)
{
	AUTO(output) output = { 0 };
	AUTO_FREE char *path = NULL;

	if (asprintf(&path, "%s/%s", store->path, name) < 0) {
		path = NULL;
		return error_no_memory();
	}
	TRY(output_open(&output, path));
	if (fwrite(profile->bytes, 1, profile->file.size, output.stream) != profile->file.size ||
	    fflush(output.stream) || (fsync(fileno(output.stream)) && errno != EINVAL))
		return error_errno(errno, "cannot write %s", path);
	TRY(output_commit(&output));
	/* The file is there by now, so it must not be written again. */
	fsync(store->directory);
	return NULL;
}

static struct error *write_oldest(struct store *store, int64_t *start)
{
	struct archive_file file = store->waiting.items[0].file;
	char name[ARCHIVE_NAME_SIZE];
	struct stat status;

	/* A clock that was set back comes by the same times again. */
	while (!fstatat(store->directory, archive_name(&file, name), &status, AT_SYMLINK_NOFOLLOW))
		file.start += (int64_t)MILLISECOND;
	TRY(write_durably(store, name, &store->waiting.items[0]));
	stop_waiting(store);
	*start = file.start;
	store->counters.written++;
	store->counters.written_bytes += file.size;
	if (store->added)
		store->added(store->context, name);
	return archive_add(&store->archive, file);
}

static struct error *reopen(struct store *store)
{
	struct error *error = store_open(store);

	/* It is ours even if it could not be listed. */
	if (store->lock >= 0 && store->reopened)
		store->reopened(store->context);
	return error;
}

static struct error *write_waiting(struct store *store)
{
	int64_t newest = store->waiting.items[store->waiting.count - 1].file.start;
	struct error *cannot_delete, *error = NULL;

	if (!is_still_ours(store))
		TRY(reopen(store));
	else if (++store->saves_since_listing * FILES_LISTED_A_SAVE >= store->archive.files.count)
		TRY(list(store));
	/* A lower cap is how a full disk is mended, so it cannot wait for a write to succeed. */
	cannot_delete = make_fit(store, newest);
	while (!error && store->waiting.count)
		error = write_oldest(store, &newest);
	return first_of(error ?: make_fit(store, newest), cannot_delete);
}

static int64_t whole_milliseconds(int64_t time)
{
	return time - time % (int64_t)MILLISECOND;
}

static struct error *enqueue(struct store *store, const struct profile *profile)
{
	struct archive_file file = { .start = whole_milliseconds(profile->start_time) };
	AUTO_FREE char *bytes = NULL;
	size_t size;
	FILE *stream = open_memstream(&bytes, &size);
	struct error *error;

	if (!stream)
		return error_no_memory();
	error = pprof_write_quickly(profile, stream);
	if (fclose(stream) && !error)
		error = error_no_memory();
	TRY(error);
	TRY(VECTOR_RESERVE(&store->waiting, 1));
	file.duration = whole_milliseconds(profile->start_time + profile->duration) - file.start;
	file.size = size;
	store->waiting.items[store->waiting.count++] =
		(struct waiting_profile){ file, TAKE(bytes) };
	return NULL;
}

static void limit_waiting(struct store *store)
{
	uint64_t size = 0;

	VECTOR_EACH(profile, &store->waiting)
		size += profile->file.size;
	for (; size > MOST_WAITING_BYTES && store->waiting.count > 1; stop_waiting(store)) {
		size -= store->waiting.items[0].file.size;
		store->counters.dropped++;
	}
}

struct error *store_save(struct store *store, const struct profile *profile)
{
	struct error *error = enqueue(store, profile);

	if (error)
		store->counters.dropped++;
	else
		error = write_waiting(store);
	store->counters.write_failures += error != NULL;
	limit_waiting(store);
	return error;
}
