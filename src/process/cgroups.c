#include "process/cgroups.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/cleanup.h"
#include "process/containers.h"

#define DELETED " (deleted)"

enum {
	FILEID_KERNFS = 0xfe, /* A file handle that is a node's 64-bit id. */
	DEEPEST_CGROUP = 256,
};

static struct error *not_a_cgroup(const char *path, bool is_v1)
{
	AUTO(cgroup_mount) mount = { 0 };

	TRY(cgroup_mount_init(&mount));
	return error_with_code(EINVAL, "%s is %s; cgroup v2 is %s%s", path,
			       is_v1 ? "a cgroup v1 directory" : "not a cgroup",
			       mount.point ? "mounted at " : "not mounted", mount.point ?: "");
}

struct error *cgroup_open(const char *path, int *fd)
{
	AUTO_FD directory = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct statfs system;

	if (directory < 0 || fstatfs(directory, &system))
		return error_errno(errno, "cannot open the cgroup %s", path);
	if (system.f_type != CGROUP2_SUPER_MAGIC)
		return not_a_cgroup(path, system.f_type == CGROUP_SUPER_MAGIC);
	*fd = take_fd(&directory);
	return NULL;
}

/* NULL if it cannot be read. */
static char *read_member(int fd, const char *name)
{
	char *text = NULL;

	error_destroy(proc_read(&text, "/proc/self/fd/%d/%s", fd, name));
	return text;
}

bool cgroup_is_threaded(int fd)
{
	AUTO_FREE char *type = read_member(fd, "cgroup.type");

	return type && strcmp(type, "threaded\n") == 0;
}

static struct error *add_own_processes(int fd, struct id_list *list)
{
	AUTO_FREE char *text = read_member(fd, "cgroup.procs");

	for (char *rest = text; rest;) {
		/* One outside our PID namespace is listed as 0. */
		pid_t pid = (pid_t)strtol(strsep(&rest, "\n"), NULL, 10);

		if (pid)
			TRY(VECTOR_PUSH(&list->ids, pid));
	}
	return NULL;
}

// NOLINTNEXTLINE(misc-no-recursion): the depth is bounded.
static struct error *add_subtree(int parent, const char *name, int depth, struct id_list *list)
{
	AUTO_FD fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	DIR *directory = fd < 0 || depth > DEEPEST_CGROUP ? NULL : fdopendir(fd);
	struct error *error;

	if (!directory)
		return NULL;
	error = add_own_processes(take_fd(&fd), list);
	for (const struct dirent *entry; !error && (entry = readdir(directory));)
		if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
		    strcmp(entry->d_name, "..") != 0)
			error = add_subtree(dirfd(directory), entry->d_name, depth + 1, list);
	closedir(directory);
	return error;
}

struct error *cgroup_list_processes(int fd, struct id_list *list)
{
	return add_subtree(fd, ".", 0, list);
}

/* The line is "HIERARCHY:CONTROLLERS:PATH", and v2 is the one with no controllers named. */
static struct error *take_membership(struct cgroup_membership *membership, char *line)
{
	char container[CONTAINER_ID_SIZE];
	const char *controllers;
	size_t length;

	strsep(&line, ":");
	controllers = strsep(&line, ":");
	if (!line)
		return NULL;
	length = strlen(line);
	if (length > strlen(DELETED) && strcmp(line + length - strlen(DELETED), DELETED) == 0)
		line[length - strlen(DELETED)] = '\0';
	membership->has_v1 |= *controllers != '\0';
	membership->has_v1_perf_event |= strstr(controllers, "perf_event") != NULL;
	if (!*controllers && !membership->path && !(membership->path = strdup(line)))
		return error_no_memory();
	if (!membership->container && container_of_cgroup(line, container) &&
	    !(membership->container = strdup(container)))
		return error_no_memory();
	return NULL;
}

struct error *cgroup_membership_init(struct cgroup_membership *membership, pid_t task)
{
	AUTO_FREE char *text = NULL;

	TRY(proc_read(&text, "/proc/%d/cgroup", task));
	for (char *rest = text; rest;)
		TRY(take_membership(membership, strsep(&rest, "\n")));
	return NULL;
}

void cgroup_membership_deinit(struct cgroup_membership *membership)
{
	free(TAKE(membership->path));
	free(TAKE(membership->container));
}

/* mountinfo writes a space, tab, newline or backslash as three octal digits. */
static char *unescaped(char *text)
{
	char *to = text;

	for (const char *from = text; *from; from++) {
		if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
			*to++ = (char)((from[1] & 7) << 6 | (from[2] & 7) << 3 | (from[3] & 7));
			from += 3;
		} else {
			*to++ = *from;
		}
	}
	*to = '\0';
	return text;
}

/* Keeps the mount that shows the most. */
static struct error *consider_mount(struct cgroup_mount *mount, char *line)
{
	const char *root, *point;
	int fd = -1;

	for (int field = 0; field < 3; field++)
		strsep(&line, " ");
	root = line ? unescaped(strsep(&line, " ")) : NULL;
	point = line ? unescaped(strsep(&line, " ")) : NULL;
	if (!root || !point)
		return NULL;
	root += strcmp(root, "/") == 0;
	if (mount->point && strlen(mount->root) <= strlen(root))
		return NULL;
	fd = open(point, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return NULL;
	cgroup_mount_deinit(mount);
	*mount = (struct cgroup_mount){ strdup(point), strdup(root), fd };
	if (!mount->point)
		close(fd);
	return mount->point && mount->root ? NULL : error_no_memory();
}

struct error *cgroup_mount_init(struct cgroup_mount *mount)
{
	AUTO_FREE char *text = NULL;

	error_destroy(proc_read(&text, "/proc/self/mountinfo"));
	for (char *rest = text; rest;) {
		char *line = strsep(&rest, "\n");

		if (strstr(line, " - cgroup2 "))
			TRY(consider_mount(mount, line));
	}
	return NULL;
}

void cgroup_mount_deinit(struct cgroup_mount *mount)
{
	if (mount->point)
		close(mount->fd);
	free(TAKE(mount->point));
	free(TAKE(mount->root));
}

/* What follows `directory` in `path`: "" or "/...". NULL if it is not inside. */
static const char *below(const char *directory, const char *path)
{
	size_t length = strlen(directory);

	if (strncmp(path, directory, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length;
}

uint64_t cgroup_id_of_path(const struct cgroup_mount *mount, const char *path)
{
	const char *rest = mount->point ? below(mount->root, path) : NULL;
	struct stat status;

	if (!rest || below("/..", rest) ||
	    fstatat(mount->fd, rest + (*rest == '/'), &status, AT_EMPTY_PATH))
		return 0;
	return status.st_ino;
}

static int open_by_id(const struct cgroup_mount *mount, uint64_t id)
{
	union {
		struct file_handle handle;
		char room[sizeof(struct file_handle) + sizeof id];
	} key = { .handle = { .handle_bytes = sizeof id, .handle_type = FILEID_KERNFS } };

	memcpy(key.room + sizeof key.handle, &id, sizeof id);
	return open_by_handle_at(mount->fd, &key.handle, O_PATH | O_CLOEXEC);
}

struct error *cgroup_path_of_id(const struct cgroup_mount *mount, uint64_t id, char **path)
{
	char link[32], place[PATH_MAX] = "";
	AUTO_FREE char *found = NULL;
	AUTO_FD fd = -1;
	const char *rest;

	if (!mount->point)
		return error_with_code(ENOENT, "cgroup v2 is not mounted");
	fd = open_by_id(mount, id);
	snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
	if (fd < 0 || readlink(link, place, sizeof place - 1) < 0)
		return error_errno(errno, "cannot open a cgroup by its id");
	rest = below(mount->point, place);
	if (rest && asprintf(&found, "%s%s", mount->root, *rest || *mount->root ? rest : "/") < 0) {
		found = NULL;
		return error_no_memory();
	}
	if (!found || cgroup_id_of_path(mount, found) != id)
		return error_with_code(ENOENT, "a cgroup is outside %s", mount->point);
	*path = TAKE(found);
	return NULL;
}
