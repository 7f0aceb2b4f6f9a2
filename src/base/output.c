#include "base/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>
#include <sys/random.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/clock.h"
#include "base/inode.h"

static struct error *cannot_write(const struct output *output, int code)
{
	return error_errno(code, "cannot write %s", output->path);
}

/* The number that is all of `text`, or -1. */
static long plain_number(const char *text, long most)
{
	char *end;
	long number;

	if (!text || *text < '0' || *text > '9')
		return -1;
	number = strtol(text, &end, 10);
	return *end || number > most ? -1 : number;
}

/* The descriptor of ours that `path` stands for, or -1. */
static int descriptor_of_path(const char *path)
{
	static const char *const standard[] = { "/dev/stdin", "/dev/stdout", "/dev/stderr" };
	static const char *const folders[] = { "/dev/fd/", "/proc/self/fd/" };

	if (strcmp(path, "-") == 0)
		return STDOUT_FILENO;
	for (int fd = 0; fd < 3; fd++)
		if (strcmp(path, standard[fd]) == 0)
			return fd;
	for (size_t i = 0; i < 2; i++)
		if (strncmp(path, folders[i], strlen(folders[i])) == 0)
			return (int)plain_number(path + strlen(folders[i]), INT_MAX);
	return -1;
}

/* Takes `fd`, which is the result of the call just made. */
static struct error *adopt(struct output *output, int fd)
{
	AUTO_FD owned = fd;

	if (owned < 0)
		return cannot_write(output, errno);
	output->stream = fdopen(owned, "w");
	if (!output->stream)
		return cannot_write(output, errno == EINVAL ? EBADF : errno);
	take_fd(&owned);
	return NULL;
}

/* The links in /dev are the system's, under whatever spelling: they must not be replaced. */
static bool is_dev(int directory)
{
	struct stat ours, dev;

	return fstat(directory, &ours) == 0 && stat("/dev", &dev) == 0 && same_inode(&ours, &dev);
}

static void choose_temporary_name(struct output *output)
{
	uint64_t random;

	if (getrandom(&random, sizeof random, GRND_NONBLOCK) != sizeof random)
		random = clock_now();
	snprintf(output->temporary, sizeof output->temporary, ".unspool-%016" PRIx64, random);
}

static struct error *create_temporary(struct output *output)
{
	int fd = -1;

	/* A file with no name leaves nothing behind a kill, but naming it later takes /proc. */
	if (access("/proc/self/fd", X_OK) == 0)
		fd = openat(output->directory, ".", O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
	if (fd < 0) {
		choose_temporary_name(output);
		fd = openat(output->directory, output->temporary,
			    O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
		if (fd < 0)
			output->temporary[0] = '\0';
	}
	return adopt(output, fd);
}

/* Some file systems have neither owners nor modes, and the contents matter more than either. */
static void set_access(int fd, const struct statx *earlier)
{
	long user = plain_number(getenv("SUDO_UID"), UINT32_MAX - 1);
	long group = plain_number(getenv("SUDO_GID"), UINT32_MAX - 1);
	uid_t owner = geteuid();

	if (owner == 0 && user >= 0 && fchown(fd, (uid_t)user, (gid_t)group) == 0)
		owner = (uid_t)user;
	if (S_ISREG(earlier->stx_mode) && earlier->stx_uid == owner)
		fchmod(fd, earlier->stx_mode & 0777);
}

static struct error *begin_file(struct output *output, const struct statx *earlier)
{
	TRY(create_temporary(output));
	set_access(fileno(output->stream), earlier);
	return NULL;
}

static struct error *check_replaceable(const struct output *output, int directory, const char *name,
				       const struct statx *earlier)
{
	if (S_ISDIR(earlier->stx_mode))
		return cannot_write(output, EISDIR);
	if (S_ISBLK(earlier->stx_mode) || S_ISSOCK(earlier->stx_mode))
		return error_new("cannot write %s: it is a %s", output->path,
				 S_ISBLK(earlier->stx_mode) ? "block device" : "socket");
	if (earlier->stx_attributes & STATX_ATTR_MOUNT_ROOT)
		return error_new("cannot replace %s: it is a mount point; mount its directory",
				 output->path);
	if (earlier->stx_attributes & STATX_ATTR_APPEND)
		return cannot_write(output, EPERM);
	if (S_ISREG(earlier->stx_mode) && faccessat(directory, name, W_OK, AT_EACCESS) != 0)
		return cannot_write(output, errno);
	return NULL;
}

/* The rule of fs.protected_fifos, which the kernel applies only with O_CREAT. */
static bool may_be_planted(int directory, const struct statx *earlier)
{
	struct stat status;

	return fstat(directory, &status) == 0 && (status.st_mode & S_ISVTX) &&
	       (status.st_mode & (S_IWGRP | S_IWOTH)) && earlier->stx_uid != status.st_uid &&
	       earlier->stx_uid != geteuid() &&
	       earlier->stx_uid != plain_number(getenv("SUDO_UID"), UINT32_MAX - 1);
}

static struct error *open_in_directory(struct output *output)
{
	const char *slash = strrchr(output->path, '/');
	const char *name = slash ? slash + 1 : output->path;
	AUTO_FREE char *folder =
		slash ? strndup(output->path, (size_t)(name - output->path)) : strdup(".");
	AUTO_FD directory = -1;
	struct statx earlier = { 0 };
	const int direct = O_WRONLY | O_NOCTTY | O_CLOEXEC;

	if (!folder)
		return error_no_memory();
	directory = open(folder, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return cannot_write(output, errno);
	if (!*name)
		return cannot_write(output, EISDIR);
	if (statx(directory, name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &earlier) != 0 &&
	    errno != ENOENT)
		return cannot_write(output, errno);

	if (S_ISFIFO(earlier.stx_mode) && may_be_planted(directory, &earlier))
		return error_with_code(
			EACCES, "cannot write %s: it is user %u's FIFO, in a shared directory",
			output->path, earlier.stx_uid);
	if (S_ISCHR(earlier.stx_mode) || S_ISFIFO(earlier.stx_mode))
		return adopt(output, openat(directory, name, direct | O_NOFOLLOW));
	if (S_ISLNK(earlier.stx_mode) && is_dev(directory))
		return adopt(output, openat(directory, name, direct | O_APPEND));

	TRY(check_replaceable(output, directory, name, &earlier));
	output->name = name;
	output->directory = take_fd(&directory);
	return begin_file(output, &earlier);
}

struct error *output_open(struct output *output, const char *path)
{
	int descriptor = descriptor_of_path(path);
	struct error *error;

	*output = (struct output){ 0 };
	if (!*path)
		return error_with_code(ENOENT, "cannot write a file whose name is empty");
	output->path = strdup(strcmp(path, "-") == 0 ? "standard output" : path);
	if (!output->path)
		return error_no_memory();
	error = descriptor >= 0 ? adopt(output, fcntl(descriptor, F_DUPFD_CLOEXEC, 3))
				: open_in_directory(output);
	if (error)
		output_deinit(output);
	return error;
}

/* An inode's number can be used again. */
static bool is_placeholder(const struct output *output, const struct stat *status)
{
	const struct stat *made = &output->placeholder;

	return made->st_mode && same_inode(made, status) && made->st_size == status->st_size &&
	       !memcmp(&made->st_mtim, &status->st_mtim, sizeof made->st_mtim);
}

static bool find_present(const struct output *output, struct stat *status)
{
	return fstatat(output->directory, output->name, status, AT_SYMLINK_NOFOLLOW) == 0;
}

/* Gives the file a temporary name, since a link cannot replace an earlier file. */
static struct error *prepare_rename(struct output *output)
{
	int fd = fileno(output->stream), code;
	char link[32];
	struct stat earlier;

	/* Waiting for the disk is worth it only where a crash could cost an earlier file. */
	if (find_present(output, &earlier) && !is_placeholder(output, &earlier) &&
	    fdatasync(fd) != 0 && errno != EINVAL)
		return cannot_write(output, errno);
	if (output->temporary[0])
		return NULL;
	choose_temporary_name(output);
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (linkat(AT_FDCWD, link, output->directory, output->temporary, AT_SYMLINK_FOLLOW) == 0)
		return NULL;
	code = errno;
	output->temporary[0] = '\0';
	return cannot_write(output, code);
}

struct error *output_commit(struct output *output)
{
	/* A stream remembers that a write failed, but not why. */
	int earlier_cause = errno == ENOSPC || errno == EDQUOT || errno == EFBIG || errno == EPIPE
				    ? errno
				    : EIO;

	if (fflush(output->stream) != 0)
		return cannot_write(output, errno);
	if (ferror(output->stream))
		return cannot_write(output, earlier_cause);
	if (output->name)
		TRY(prepare_rename(output));
	if (fclose(TAKE(output->stream)) != 0)
		return cannot_write(output, errno);
	if (output->name &&
	    renameat(output->directory, output->temporary, output->directory, output->name) != 0)
		return cannot_write(output, errno);
	output->temporary[0] = '\0';
	output->placeholder = (struct stat){ 0 };
	return NULL;
}

struct error *output_hold_place(struct output *output,
				struct error *(*fill)(void *context, FILE *stream), void *context)
{
	struct output first = { .path = output->path,
				.name = output->name,
				.directory = output->directory };
	struct error *error;
	struct stat status;

	if (!output->name || find_present(output, &status) || errno != ENOENT)
		return NULL;
	error = output_resume(&first) ?: fill(context, first.stream) ?: output_commit(&first);
	output_set_aside(&first);
	if (!error && find_present(output, &status))
		output->placeholder = status;
	return error;
}

void output_unlink_temporary(const struct output *output)
{
	if (output->temporary[0])
		unlinkat(output->directory, output->temporary, 0);
}

void output_set_aside(struct output *output)
{
	if (output->name && output->stream)
		fclose(TAKE(output->stream));
	output_unlink_temporary(output);
	output->temporary[0] = '\0';
}

struct error *output_resume(struct output *output)
{
	struct statx earlier = { 0 };

	if (output->stream)
		return NULL;
	statx(output->directory, output->name, AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS, &earlier);
	return begin_file(output, &earlier);
}

void output_deinit(struct output *output)
{
	struct stat status;

	if (output->placeholder.st_mode && find_present(output, &status) &&
	    is_placeholder(output, &status))
		unlinkat(output->directory, output->name, 0);
	if (output->stream)
		fclose(output->stream);
	output_unlink_temporary(output);
	if (output->name)
		close(output->directory);
	free(output->path);
	*output = (struct output){ 0 };
}

bool output_same_file(const struct output *one, const struct output *other)
{
	struct stat first, second;

	return one->name && other->name && strcmp(one->name, other->name) == 0 &&
	       fstat(one->directory, &first) == 0 && fstat(other->directory, &second) == 0 &&
	       same_inode(&first, &second);
}
