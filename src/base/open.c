#include "base/open.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>

#include "base/cleanup.h"
#include "base/inode.h"
#include "base/numbers.h"

enum {
	LINKS_MAX = 40, /* As in the kernel. */
	DEPTH_MAX = 128,
};

/* A path being resolved. ".." goes back along `fds`, so a rename cannot lead it out of the root. */
struct descent {
	int fds[DEPTH_MAX]; /* What each component below the root led to. */
	size_t depth;
	unsigned links;
	const struct author *author; /* May be NULL. */
	bool is_barred;		     /* The author may not search some directory on the way. */
	char rest[PATH_MAX];
};

static void descent_deinit(struct descent *descent)
{
	while (descent->depth)
		close(descent->fds[--descent->depth]);
}

/* `right` is S_IROTH or S_IXOTH. An owner can give themselves any. */
static bool is_allowed(const struct author *author, int fd, mode_t right)
{
	struct stat status;

	return !fstat(fd, &status) &&
	       (status.st_uid == author->user ||
		(status.st_mode & (status.st_gid == author->group ? right << 3 : right)));
}

/* Puts the target of a link in place of the first `used` bytes of the path. Returns an errno. */
static int descent_follow(struct descent *descent, int link_fd, size_t used)
{
	size_t kept = strlen(descent->rest + used) + 1;
	char target[PATH_MAX];
	struct statfs filesystem;
	ssize_t size;

	if (fstatfs(link_fd, &filesystem))
		return errno;
	if (filesystem.f_type == PROC_SUPER_MAGIC || ++descent->links > LINKS_MAX)
		return ELOOP;
	size = readlinkat(link_fd, "", target, sizeof(target));
	if (size <= 0)
		return size ? errno : ENOENT;
	if ((size_t)size + kept > sizeof(descent->rest))
		return ENAMETOOLONG;
	memmove(descent->rest + size, descent->rest + used, kept);
	memcpy(descent->rest, target, (size_t)size);
	if (target[0] == '/')
		descent_deinit(descent);
	return 0;
}

/* Resolves the first component of the path and removes it. Returns an errno. */
static int descent_step(struct descent *descent, int root_fd)
{
	size_t slashes = strspn(descent->rest, "/");
	size_t size = strcspn(descent->rest + slashes, "/"), used = slashes + size;
	int directory = descent->depth ? descent->fds[descent->depth - 1] : root_fd;
	char name[NAME_MAX + 1] = "";
	AUTO_FD fd = -1;
	struct stat status;

	if (size > NAME_MAX || descent->depth == DEPTH_MAX)
		return ENAMETOOLONG;
	memcpy(name, descent->rest + slashes, size);
	if (descent->author && !is_allowed(descent->author, directory, S_IXOTH))
		descent->is_barred = true;
	if (!strcmp(name, "..")) {
		if (descent->depth)
			close(descent->fds[--descent->depth]);
	} else if (size && strcmp(name, ".") != 0) {
		fd = openat(directory, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (fd < 0 || fstat(fd, &status))
			return errno;
		if (S_ISLNK(status.st_mode))
			return descent_follow(descent, fd, used);
		if (descent->rest[used] && !S_ISDIR(status.st_mode))
			return ENOTDIR;
		descent->fds[descent->depth++] = take_fd(&fd);
	}
	memmove(descent->rest, descent->rest + used, strlen(descent->rest + used) + 1);
	return 0;
}

static struct error *descend(struct descent *descent, int root_fd, const char *path, int *path_fd)
{
	size_t size = strlen(path);
	int code = 0;

	if (!size || size >= sizeof(descent->rest))
		return error_errno(size ? ENAMETOOLONG : ENOENT, "%s", path);
	memcpy(descent->rest, path, size + 1);
	while (!code && descent->rest[0])
		code = descent_step(descent, root_fd);
	if (code)
		return error_errno(code, "%s", path);
	*path_fd = descent->depth ? descent->fds[--descent->depth]
				  : openat(root_fd, ".", O_PATH | O_CLOEXEC);
	return *path_fd < 0 ? error_errno(errno, "%s", path) : NULL;
}

struct error *open_path_by_steps(int root_fd, const char *path, int *path_fd)
{
	AUTO(descent) descent = { 0 };

	return descend(&descent, root_fd, path, path_fd);
}

static struct error *resolve(int root_fd, const char *path, int *path_fd)
{
	struct open_how how = {
		.flags = O_PATH | O_CLOEXEC,
		.resolve = RESOLVE_IN_ROOT | RESOLVE_NO_MAGICLINKS,
	};

	if (root_fd < 0) {
		*path_fd = open(path, O_PATH | O_CLOEXEC);
	} else {
		*path_fd = (int)syscall(SYS_openat2, root_fd, path, &how, sizeof(how));
		/* EAGAIN: something on the machine was renamed or mounted while it crossed "..". */
		if (*path_fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
			return open_path_by_steps(root_fd, path, path_fd);
	}
	return *path_fd < 0 ? error_errno(errno, "%s", path) : NULL;
}

struct error *open_path(int root_fd, const char *path, int *path_fd)
{
	AUTO_FD found = -1;
	struct stat status;

	TRY(resolve(root_fd, path, &found));
	if (fstat(found, &status))
		return error_errno(errno, "%s", path);
	if (!S_ISREG(status.st_mode))
		return error_with_code(S_ISDIR(status.st_mode) ? EISDIR : EINVAL,
				       "%s: not a regular file", path);
	*path_fd = take_fd(&found);
	return NULL;
}

struct error *open_reopen(int path_fd, int *fd)
{
	char link[32];

	(void)snprintf(link, sizeof(link), "/proc/self/fd/%d", path_fd);
	/* Without O_NONBLOCK, the file's owner could hold us up with a lease. */
	*fd = open(link, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
	if (*fd < 0 && errno == ENOENT)
		return error_with_code(ENOENT, "cannot open it without /proc; is that mounted?");
	return *fd < 0 ? error_errno(errno, "cannot open it") : NULL;
}

struct error *open_regular(int root_fd, const char *path, int *fd)
{
	AUTO_FD path_fd = -1;

	TRY(open_path(root_fd, path, &path_fd));
	return error_prefix(open_reopen(path_fd, fd), "%s", path);
}

bool open_is_kernel_interface(int fd)
{
	static const uint32_t types[] = { PROC_SUPER_MAGIC,    SYSFS_MAGIC,	   DEBUGFS_MAGIC,
					  TRACEFS_MAGIC,       SECURITYFS_MAGIC,   BPF_FS_MAGIC,
					  CGROUP2_SUPER_MAGIC, CGROUP_SUPER_MAGIC, EFIVARFS_MAGIC,
					  PSTOREFS_MAGIC,      SELINUX_MAGIC };
	struct statfs filesystem;

	if (fstatfs(fd, &filesystem))
		return false;
	for (size_t i = 0; i < ARRAY_COUNT(types); i++)
		if ((uint32_t)filesystem.f_type == types[i])
			return true;
	return false;
}

/* Whether the author could have opened `found`, which is what `path` has just led us to. */
static bool is_within_reach(const struct author *author, int root_fd, const char *path, int found)
{
	AUTO(descent) descent = { .author = author };
	AUTO_FD our_root = root_fd < 0 ? open("/", O_PATH | O_CLOEXEC) : -1;
	AUTO_FD again = -1;
	char whole[2 * PATH_MAX] = "";
	struct stat first, second;

	if (fstat(found, &first) || !is_allowed(author, found, S_IROTH))
		return false;
	if (first.st_uid == author->user)
		return true;
	if (root_fd < 0 && path[0] != '/' && !getcwd(whole, PATH_MAX))
		return false;
	(void)snprintf(whole + strlen(whole), PATH_MAX, "/%s", path);
	error_destroy(descend(&descent, root_fd < 0 ? our_root : root_fd, whole, &again));
	return !descent.is_barred && !fstat(again, &second) && same_inode(&first, &second);
}

struct error *open_for_author(struct author author, int root_fd, const char *path, int *fd)
{
	AUTO_FD path_fd = -1;

	TRY(open_path(root_fd, path, &path_fd));
	if (open_is_kernel_interface(path_fd))
		return error_with_code(EINVAL, "%s: not a regular file", path);
	if (author.user && author.user != geteuid() &&
	    !is_within_reach(&author, root_fd, path, path_fd))
		return error_with_code(EACCES, "%s: user %u, who named it, may not read it", path,
				       author.user);
	return error_prefix(open_reopen(path_fd, fd), "%s", path);
}
