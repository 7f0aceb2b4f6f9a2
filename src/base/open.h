/*
 * Opening a path that someone else controls. Opening a FIFO can block for ever and opening a device
 * can act on it, so nothing is really opened until it is known to be a regular file.
 *
 * With a `root_fd` of -1, `path` means what it means to open(), and may be a magic link such as
 * /proc/PID/map_files/RANGE. Otherwise it is resolved as if that directory were the root: neither
 * ".." nor a symbolic link leads out of it, and magic links are not followed.
 *
 * Errors name the path and carry an errno value: EISDIR for a directory, and EINVAL for anything
 * else that is not a regular file.
 */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#include "base/error.h"

/* Read-only and close-on-exec. */
MUST_CHECK struct error *open_regular(int root_fd, const char *path, int *fd);

/* Who chose a path, as by writing it into a program. */
struct author {
	uid_t user;
	gid_t group;
};

/*
 * The same, but only if the file is the author's own, or its mode and those of the directories on
 * the way let the author read it. Root and our own user are not held to that. Nobody gets a file of
 * /proc, /sys or their like, where opening and reading can block or have effects.
 */
MUST_CHECK struct error *open_for_author(struct author author, int root_fd, const char *path,
					 int *fd);

/* Whether the kernel makes the file up. Reading one can block, or take away what it read. */
bool open_is_kernel_interface(int fd);

/*
 * The first half of open_regular(): an O_PATH descriptor of a regular file, whose identity fstat()
 * can tell.
 */
MUST_CHECK struct error *open_path(int root_fd, const char *path, int *path_fd);
/* The second half: opens that very file, wherever its path now leads. Leaves `path_fd` open. */
MUST_CHECK struct error *open_reopen(int path_fd, int *fd);

/*
 * An O_PATH descriptor of any kind of file inside `root_fd`, found without openat2(). This is what
 * open_path() falls back on before Linux 5.6, and under seccomp filters that refuse that call.
 */
MUST_CHECK struct error *open_path_by_steps(int root_fd, const char *path, int *path_fd);
