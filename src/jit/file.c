#include "jit/file.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/inode.h"
#include "base/numbers.h"
#include "base/open.h"
#include "process/identity.h"

#define LARGEST_PERF_MAP (UINT64_C(1) << 30)
#define LARGEST_DUMP (UINT64_C(8) << 30)
/* A file's times come from a clock that moves once a tick, and ticks can be late. */
#define FILE_TIME_LAG (20 * MILLISECOND)

enum {
	SMALL_WINDOW = 256 << 10,
	LARGEST_WINDOW = 64 << 20, /* And so the longest line or record. */
	ENDING_SIZE = 256,
	STDIO_BLOCK = 4096,
};

void jit_file_deinit(struct jit_file *file)
{
	fd_cleanup(&file->fd);
	free(file->path);
	jitdump_deinit(&file->dump);
	jit_log_deinit(&file->log);
}

static struct error *only_first(struct jit_file *file, struct error *error)
{
	if (error && file->has_warned) {
		error_destroy(error);
		return NULL;
	}
	file->has_warned |= error != NULL;
	return error;
}

/* On our monotonic clock. */
static uint64_t written_by(const struct stat *status)
{
	uint64_t modified = nanoseconds_of(status->st_mtim) + FILE_TIME_LAG;
	uint64_t today = clock_read(CLOCK_REALTIME), now = clock_now();

	return now - MIN(now, today - MIN(today, modified));
}

/* The log is kept, for the samples that came before. */
static void start_again(struct jit_file *file)
{
	jitdump_deinit(&file->dump);
	file->dump = (struct jitdump){ .has_unknown_clock = file->dump.has_unknown_clock };
	file->map = (struct perf_map){ 0 };
	file->offset = file->size = 0;
}

static struct error *check(const struct jit_file *file, const struct stat *status,
			   const struct jit_owner *owner)
{
	/*
	 * A process may have been root when it made the file. But any user can mount one of
	 * root's there, in a namespace of their own. A jitdump is mapped, and so was readable.
	 */
	bool is_own =
		status->st_uid == 0 && (file->format == JIT_DUMP || status->st_mode & S_IROTH);

	for (size_t i = 0; i < ARRAY_COUNT(owner->users); i++)
		is_own |= status->st_uid == owner->users[i];
	if (S_ISLNK(status->st_mode))
		return error_new("is a symbolic link");
	if (!S_ISREG(status->st_mode))
		return error_new("is not a regular file");
	if (!is_own)
		return error_new("belongs to user %u, and the process to user %u", status->st_uid,
				 owner->users[1]);
	/* Anyone may have linked it here, from a place that they cannot read. */
	if (status->st_nlink > 1)
		return error_new("has other hard links");
	return NULL;
}

static struct error *adopt(struct jit_file *file, int fd, const char *path,
			   const struct jit_owner *owner)
{
	struct stat status, held;
	int opened = -1;

	if (fstat(fd, &status))
		return error_errno(errno, "cannot be examined");
	if (file->fd >= 0 && !fstat(file->fd, &held) && same_inode(&held, &status))
		return NULL;
	/* It was left by an earlier process with this id. */
	if (written_by(&status) < owner->started_at)
		return NULL;
	TRY(check(file, &status, owner));
	if (open_is_kernel_interface(fd))
		return error_new("is not a regular file");
	if (!file->path && !(file->path = strdup(path)))
		return error_no_memory();
	TRY(open_reopen(fd, &opened));
	fd_cleanup(&file->fd);
	file->fd = opened;
	start_again(file);
	return NULL;
}

struct error *jit_file_adopt(struct jit_file *file, int fd, const char *path,
			     const struct jit_owner *owner)
{
	return only_first(
		file, error_prefix(adopt(file, fd, path, owner), "JIT names not read: %s", path));
}

static uint64_t hash_ending(const struct jit_file *file)
{
	uint8_t bytes[ENDING_SIZE];
	size_t size = MIN(file->offset, sizeof bytes);
	ssize_t got = pread(file->fd, bytes, size, (off_t)(file->offset - size));

	return hash_bytes(bytes, (size_t)MAX(got, 0));
}

static struct error *parse(struct jit_file *file, struct bytes data, const struct jit_clock *clock,
			   bool is_end)
{
	struct error *error;
	size_t used;

	if (file->format == JIT_DUMP) {
		error = jitdump_parse(&file->dump, data, clock, &file->log);
		file->offset = file->dump.offset;
		return error;
	}
	/* A writer that stopped at the end of a buffer is in the middle of a line. */
	is_end &= file->offset + data.size == file->size && file->size % STDIO_BLOCK;
	error = perf_map_parse(&file->map, data, is_end, clock->written_by, &file->log, &used);
	file->offset += used;
	return error;
}

static struct error *read_rest(struct jit_file *file, const struct jit_clock *clock, bool is_end)
{
	uint64_t largest = file->format == JIT_DUMP ? LARGEST_DUMP : LARGEST_PERF_MAP;

	if (file->size > largest)
		return error_new("is larger than %" PRIu64 " GiB", largest >> 30);
	for (size_t window = SMALL_WINDOW; file->offset < file->size;) {
		uint64_t start = file->offset;
		size_t size = MIN(window, file->size - start);
		AUTO_FREE uint8_t *data = malloc(size);
		ssize_t got;

		if (!data)
			return error_no_memory();
		got = pread(file->fd, data, size, (off_t)start);
		if (got < 0)
			return error_errno(errno, "cannot be read");
		TRY(parse(file, (struct bytes){ data, (size_t)got }, clock, is_end));
		if (file->offset > start)
			continue;
		if ((size_t)got < window)
			break;
		if (window == LARGEST_WINDOW)
			return error_new("at %#" PRIx64 ": an entry is longer than %d MiB", start,
					 LARGEST_WINDOW >> 20);
		window *= 4;
	}
	return NULL;
}

static struct error *read_news(struct jit_file *file, struct jit_clock clock, bool is_end)
{
	struct error *error;
	struct stat status;

	if (file->fd < 0 || file->is_given_up || fstat(file->fd, &status))
		return NULL;
	if (!is_end && file->size == (uint64_t)status.st_size &&
	    file->modified == nanoseconds_of(status.st_mtim))
		return NULL;
	if (file->offset && file->ending != hash_ending(file))
		start_again(file);
	file->size = (uint64_t)status.st_size;
	file->modified = nanoseconds_of(status.st_mtim);
	clock.written_by = written_by(&status);
	error = read_rest(file, &clock, is_end);
	file->ending = hash_ending(file);
	if (error) {
		file->is_given_up = true;
		return error_prefix(error, "JIT names are lost: %s", file->path);
	}
	if (file->map.first_bad_line)
		return error_new("%s: line %zu is not 'START SIZE NAME'; such lines are skipped",
				 file->path, file->map.first_bad_line);
	return NULL;
}

struct error *jit_file_read(struct jit_file *file, struct jit_clock clock, bool is_end)
{
	return only_first(file, read_news(file, clock, is_end));
}
