#include "attach/replacement.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>

#include "base/cleanup.h"
#include "base/hash.h"
#include "base/inode.h"

static struct error *cannot_replace(int code)
{
	return error_errno(code, "cannot replace it");
}

static bool has_proc(void)
{
	return access("/proc/self/fd", X_OK) == 0;
}

struct error *replacement_open(struct replacement *replacement, int directory, const char *name,
			       const struct stat *original)
{
	struct replacement made = { .original = *original };
	AUTO_FD folder = fcntl(directory, F_DUPFD_CLOEXEC, 0);
	AUTO_FD fd = -1;

	if (folder < 0)
		return cannot_replace(errno);
	/* The same name each time, so that a second run removes what a crash has left. */
	snprintf(made.temporary, sizeof made.temporary, ".unspool-%016" PRIx64,
		 hash_bytes(name, strlen(name)));
	unlinkat(folder, made.temporary, 0);
	if (has_proc())
		fd = openat(folder, ".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0) {
		fd = openat(folder, made.temporary, O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, 0600);
		made.is_at_temporary = true;
	}
	if (fd < 0)
		return error_errno(errno, "cannot write a new file beside it");
	made.name = strdup(name);
	if (!made.name) {
		unlinkat(folder, made.temporary, 0);
		return error_no_memory();
	}
	made.directory = take_fd(&folder);
	made.fd = take_fd(&fd);
	*replacement = made;
	return NULL;
}

/* Two steps, since a link cannot replace a file. */
struct placing {
	int source_directory, link_flags, directory;
	const char *source, *temporary, *name;
	int code;
};

static int link_and_rename(const struct placing *placing)
{
	int code;

	if (linkat(placing->source_directory, placing->source, placing->directory,
		   placing->temporary, placing->link_flags))
		return errno;
	if (!renameat(placing->directory, placing->temporary, placing->directory, placing->name))
		return 0;
	code = errno;
	unlinkat(placing->directory, placing->temporary, 0);
	return code;
}

static int place_apart(void *argument)
{
	struct placing *placing = argument;

	setpgid(0, 0);
	placing->code = link_and_rename(placing);
	return 0;
}

/* A child in a group of its own takes both steps, so that no kill of ours falls between them. */
static struct error *place(struct placing *placing)
{
	_Alignas(16) char stack[32 << 10];
	sigset_t all, before;
	pid_t child;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	placing->code = EINTR;
	child = clone(place_apart, stack + sizeof stack, CLONE_VM | CLONE_VFORK | CLONE_FILES,
		      placing);
	if (child < 0)
		placing->code = link_and_rename(placing);
	else
		waitpid(child, NULL, __WALL);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return placing->code ? cannot_replace(placing->code) : NULL;
}

static struct error *place_open_file(const struct replacement *file, int directory,
				     const char *name)
{
	char link[32];
	struct placing placing = {
		AT_FDCWD, AT_SYMLINK_FOLLOW, directory, link, file->temporary, name, 0,
	};

	snprintf(link, sizeof link, "/proc/self/fd/%d", file->fd);
	if (!has_proc()) { /* Then it has been given its own name already. */
		placing.source_directory = file->directory;
		placing.source = file->name;
		placing.link_flags = 0;
	}
	return place(&placing);
}

/* A package manager may have been at work since the file was read. */
static struct error *check_unchanged(const struct stat *was, int directory, const char *name)
{
	struct stat now;

	if (fstatat(directory, name, &now, AT_SYMLINK_NOFOLLOW))
		return cannot_replace(errno);
	if (!same_inode(&now, was) || now.st_size != was->st_size || now.st_mode != was->st_mode ||
	    now.st_uid != was->st_uid || now.st_gid != was->st_gid ||
	    now.st_mtim.tv_sec != was->st_mtim.tv_sec ||
	    now.st_mtim.tv_nsec != was->st_mtim.tv_nsec)
		return error_new("it changed while it was being converted");
	return NULL;
}

/* exec refuses a file that anyone has open for writing. */
static struct error *stop_writing(struct replacement *replacement)
{
	char link[32];
	int handle;

	if (fsync(replacement->fd) && errno != EINVAL)
		return error_errno(errno, "cannot write the new file");
	snprintf(link, sizeof link, "/proc/self/fd/%d", replacement->fd);
	handle = replacement->is_at_temporary
			 ? openat(replacement->directory, replacement->temporary,
				  O_PATH | O_NOFOLLOW | O_CLOEXEC)
			 : open(link, O_PATH | O_CLOEXEC);
	if (handle < 0)
		return cannot_replace(errno);
	close(replacement->fd);
	replacement->fd = handle;
	return NULL;
}

struct error *replacement_commit(struct replacement *replacement)
{
	int directory = replacement->directory;

	TRY(stop_writing(replacement));
	TRY(check_unchanged(&replacement->original, directory, replacement->name));
	if (!replacement->is_at_temporary)
		return place_open_file(replacement, directory, replacement->name);
	if (renameat(directory, replacement->temporary, directory, replacement->name))
		return cannot_replace(errno);
	replacement->is_at_temporary = false;
	return NULL;
}

struct error *replacement_link(const struct replacement *committed, int directory, const char *name)
{
	TRY(check_unchanged(&committed->original, directory, name));
	return place_open_file(committed, directory, name);
}

void replacement_deinit(struct replacement *replacement)
{
	if (!replacement->name)
		return;
	if (replacement->is_at_temporary)
		unlinkat(replacement->directory, replacement->temporary, 0);
	close(replacement->fd);
	close(replacement->directory);
	free(replacement->name);
	*replacement = (struct replacement){ 0 };
}
