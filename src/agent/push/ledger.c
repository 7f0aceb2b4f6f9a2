#include "agent/push/ledger.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "agent/push.h"

void push_names_deinit(struct push_names *names)
{
	VECTOR_EACH(name, &names->list)
		free(*name);
	VECTOR_DEINIT(&names->list);
}

/* Appends the profiles' names that are in the directory `here` and not in `there`. */
static struct error *subtract(int here, int there, bool (*is_profile)(const char *name),
			      struct push_names *names)
{
	struct dirent **entries;
	int count = scandirat(here, ".", &entries, NULL, NULL);
	struct error *error;

	if (count < 0)
		return error_errno(errno, "cannot list the profiles");
	error = VECTOR_RESERVE(&names->list, (size_t)count);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;
		struct stat status;

		if (!error && is_profile(name) &&
		    fstatat(there, name, &status, AT_SYMLINK_NOFOLLOW)) {
			char *copy = strdup(name);

			if (copy)
				names->list.items[names->list.count++] = copy;
			else
				error = error_no_memory();
		}
		free(entries[i]);
	}
	free(entries);
	return error;
}

struct error *push_ledger_init(struct push_ledger *ledger, const char *directory,
			       bool (*is_profile)(const char *name), struct push_names *unsent)
{
	const int flags = O_RDONLY | O_DIRECTORY | O_CLOEXEC;
	AUTO(push_names) orphans = { 0 };

	*ledger = (struct push_ledger){ open(directory, flags), -1 };
	if (ledger->directory < 0)
		return error_errno(errno, "%s", directory);
	if (!mkdirat(ledger->directory, PUSH_LEDGER, 0755) || errno == EEXIST)
		ledger->marks = openat(ledger->directory, PUSH_LEDGER, flags | O_NOFOLLOW);
	if (ledger->marks < 0)
		return error_errno(errno, "%s/" PUSH_LEDGER, directory);
	TRY(subtract(ledger->marks, ledger->directory, is_profile, &orphans));
	VECTOR_EACH(name, &orphans.list)
		push_ledger_unmark(ledger, *name);
	return subtract(ledger->directory, ledger->marks, is_profile, unsent);
}

void push_ledger_deinit(struct push_ledger *ledger)
{
	fd_cleanup(&ledger->directory);
	fd_cleanup(&ledger->marks);
}

struct error *push_ledger_mark(const struct push_ledger *ledger, const char *name)
{
	if (mknodat(ledger->marks, name, S_IFREG | 0644, 0) && errno != EEXIST)
		return error_errno(errno, "push: a restart will send some profiles again, since "
					  "they cannot be marked in " PUSH_LEDGER);
	return NULL;
}

void push_ledger_unmark(const struct push_ledger *ledger, const char *name)
{
	unlinkat(ledger->marks, name, 0);
}
