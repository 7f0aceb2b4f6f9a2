#include "agent/push/ledger.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/archive.h"
#include "agent/push.h"

/* Opened for each use, since it may be removed at any time, or not fit on the disk yet. */
static int open_marks(const struct push_ledger *ledger)
{
	if (mkdirat(ledger->directory, PUSH_LEDGER, 0755) && errno != EEXIST)
		return -1;
	return openat(ledger->directory, PUSH_LEDGER,
		      O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* Appends the profiles' names that are in the directory `here` and not in `there`. */
static struct error *subtract(int here, int there, const char *path, struct push_names *names)
{
	AUTO(archive) archive = { 0 };

	TRY(archive_list(&archive, here, path, INT64_MIN, INT64_MAX));
	TRY(VECTOR_RESERVE(&names->list, archive.files.count));
	VECTOR_EACH(file, &archive.files) {
		char name[ARCHIVE_NAME_SIZE], *copy;
		struct stat status;

		if (!fstatat(there, archive_name(file, name), &status, AT_SYMLINK_NOFOLLOW))
			continue;
		copy = strdup(name);
		if (!copy)
			return error_no_memory();
		names->list.items[names->list.count++] = copy;
	}
	return NULL;
}

struct error *push_ledger_init(struct push_ledger *ledger, const char *directory,
			       struct push_names *unsent)
{
	AUTO(push_names) orphans = { 0 };
	AUTO_FD marks = -1;

	ledger->directory = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (ledger->directory < 0)
		return error_errno(errno, "%s", directory);
	marks = open_marks(ledger);
	if (marks >= 0)
		TRY(subtract(marks, ledger->directory, PUSH_LEDGER, &orphans));
	else if (errno != ENOSPC && errno != EDQUOT)
		return error_errno(errno, "%s/" PUSH_LEDGER, directory);
	VECTOR_EACH(name, &orphans.list)
		unlinkat(marks, *name, 0);
	return subtract(ledger->directory, marks, directory, unsent);
}

void push_ledger_deinit(struct push_ledger *ledger)
{
	fd_cleanup(&ledger->directory);
}

struct error *push_ledger_mark(const struct push_ledger *ledger, const char *name)
{
	AUTO_FD marks = open_marks(ledger);

	if (marks < 0 || (mknodat(marks, name, S_IFREG | 0644, 0) && errno != EEXIST))
		return error_errno(errno, "push: a restart will send some profiles again, since "
					  "they cannot be marked in " PUSH_LEDGER);
	return NULL;
}

void push_ledger_unmark(const struct push_ledger *ledger, const char *name)
{
	AUTO_FD marks = open_marks(ledger);

	if (marks >= 0)
		unlinkat(marks, name, 0);
}
