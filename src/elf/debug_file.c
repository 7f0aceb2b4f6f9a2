#include "elf/debug_file.h"

#include <errno.h>
#include <stdio.h>

#include "base/open.h"

#define BUILD_ID_DIRECTORY "/usr/lib/debug/.build-id"

static struct error *open_matching(const struct elf_file *elf, int root_fd, const char *path,
				   struct elf_file **result)
{
	AUTO_PTR(elf_file) debug = NULL;
	int fd;

	TRY(open_regular(root_fd, path, &fd));
	TRY(elf_file_create(fd, path, &debug));
	if (strcmp(debug->build_id, elf->build_id) != 0)
		return error_new("%s has another build id", path);
	*result = TAKE(debug);
	return NULL;
}

static struct elf_file *find_in_root(const struct elf_file *elf, int root_fd,
				     const struct warnings *warnings)
{
	char path[sizeof(BUILD_ID_DIRECTORY "//.debug") + sizeof(elf->build_id)];
	struct elf_file *debug = NULL;
	struct error *error;

	(void)snprintf(path, sizeof(path), BUILD_ID_DIRECTORY "/%.2s/%s.debug", elf->build_id,
		       elf->build_id + 2);
	error = open_matching(elf, root_fd, path, &debug);
	if (error && (error->code == ENOENT || error->code == ENOTDIR))
		error_destroy(error);
	else
		warn_of(warnings, error_prefix(error, "%s: debug file ignored", elf->name));
	return debug;
}

struct elf_file *debug_file_find_and_warn(const struct elf_file *elf,
					  const struct debug_search *search,
					  const struct warnings *warnings)
{
	struct elf_file *debug = NULL;

	if (strlen(elf->build_id) <= 2)
		return NULL;
	if (search && search->root_fd >= 0)
		debug = find_in_root(elf, search->root_fd, warnings);
	return debug ? debug : find_in_root(elf, -1, warnings);
}

struct elf_file *debug_file_find(const struct elf_file *elf, const struct debug_search *search)
{
	return debug_file_find_and_warn(elf, search, NULL);
}
