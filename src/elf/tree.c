#include "elf/tree.h"

#include <dirent.h>
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/numbers.h"
#include "base/open.h"

enum {
	DEEPEST = 256 /* Each level holds a descriptor. */
};

struct level {
	int fd, count, next;
	char *path;
	struct dirent **entries;
};

struct walk {
	struct elf_tree *tree;
	struct level levels[DEEPEST];
	size_t depth;
};

void elf_tree_deinit(struct elf_tree *tree)
{
	intern_deinit(&tree->seen);
}

static struct error *note_seen(struct elf_tree *tree, const struct stat *status, bool *is_new)
{
	const uint64_t key[] = { status->st_dev, status->st_ino };
	uint32_t before = intern_count(&tree->seen), id;

	TRY(intern_add(&tree->seen, key, sizeof key, &id));
	*is_new = id == before;
	return NULL;
}

static int is_child(const struct dirent *entry)
{
	return strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0;
}

static int by_name(const struct dirent **left, const struct dirent **right)
{
	return strcmp((*left)->d_name, (*right)->d_name);
}

/* Takes `*handle` if it goes in. */
static struct error *enter(struct walk *walk, int *handle, const struct stat *status,
			   const char *path)
{
	AUTO_FREE char *copy = strdup(path);
	struct level level = { 0 };
	bool is_new = false;

	if (!copy)
		return error_no_memory();
	TRY(note_seen(walk->tree, status, &is_new));
	if (!is_new || open_is_kernel_interface(*handle))
		return NULL;
	if (walk->depth == DEEPEST)
		return error_with_code(ELOOP, "%s: is over %d directories deep", path, DEEPEST);
	level.count = scandirat(*handle, ".", &level.entries, is_child, by_name);
	if (level.count < 0)
		return error_errno(errno, "cannot list %s", path);
	level.fd = take_fd(handle);
	level.path = TAKE(copy);
	walk->levels[walk->depth++] = level;
	return NULL;
}

static void leave(struct walk *walk)
{
	struct level *level = &walk->levels[--walk->depth];

	for (int i = 0; i < level->count; i++)
		free(level->entries[i]);
	free(level->entries);
	free(level->path);
	close(level->fd);
}

static struct error *visit(struct elf_tree *tree, struct tree_file *file,
			   const struct elf_file *elf)
{
	bool is_new = true;

	if (!tree->visits_every_name || file->status.st_nlink == 1)
		TRY(note_seen(tree, &file->status, &is_new));
	file->elf = elf;
	return is_new ? tree->visit(tree->context, file) : NULL;
}

static struct error *open_if_elf(int handle, const struct tree_file *file, const char *path,
				 struct elf_file **elf)
{
	struct error *error;
	int fd = -1;

	if (!S_ISREG(file->status.st_mode) || file->status.st_size < SELFMAG)
		return NULL;
	error = open_reopen(handle, &fd);
	/* A build chroot may have no /proc. */
	if (error && error->code == ENOENT) {
		error_destroy(error);
		fd = openat(file->directory, file->name,
			    O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY | O_NOFOLLOW);
		error = fd < 0 ? error_errno(errno, "cannot open it") : NULL;
	}
	TRY(error_prefix(error, "%s", path));
	error = elf_file_create(fd, path, elf);
	if (error && error->code == ENOEXEC)
		error_destroy(TAKE(error));
	return error;
}

static struct error *take_entry(struct walk *walk, int directory, const char *name,
				const char *path)
{
	bool is_given = directory == AT_FDCWD;
	AUTO_FD handle = openat(directory, name, O_PATH | O_CLOEXEC | (is_given ? 0 : O_NOFOLLOW));
	struct tree_file file = { .directory = directory, .name = name };
	AUTO_PTR(elf_file) elf = NULL;

	if (handle < 0 && errno == ENOENT && !is_given) /* It went after the listing. */
		return NULL;
	if (handle < 0 || fstat(handle, &file.status))
		return error_errno(errno, "cannot open %s", path);
	if (S_ISDIR(file.status.st_mode))
		return enter(walk, &handle, &file.status, path);
	TRY(is_given ? elf_file_open(path, &elf) : open_if_elf(handle, &file, path, &elf));
	return elf ? visit(walk->tree, &file, elf) : NULL;
}

static void report(const struct elf_tree *tree, const char *path, struct error *error)
{
	if (error)
		tree->fail(tree->context, path, error);
}

static void take_next(struct walk *walk, struct level *level)
{
	const struct dirent *entry = level->entries[level->next++];
	const char *name = entry->d_name;
	const char *slash = level->path[strlen(level->path) - 1] == '/' ? "" : "/";
	char *path;

	if (entry->d_type == DT_LNK)
		return;
	if (asprintf(&path, "%s%s%s", level->path, slash, name) < 0) {
		report(walk->tree, level->path, error_no_memory());
		return;
	}
	report(walk->tree, path, take_entry(walk, level->fd, name, path));
	free(path);
}

void elf_tree_walk(struct elf_tree *tree, const char *path)
{
	struct walk walk = { .tree = tree };

	report(tree, path, take_entry(&walk, AT_FDCWD, path, path));
	while (walk.depth) {
		struct level *level = &walk.levels[walk.depth - 1];

		if (level->next < level->count)
			take_next(&walk, level);
		else
			leave(&walk);
	}
}
