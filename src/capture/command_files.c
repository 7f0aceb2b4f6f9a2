#include "capture/command_files.h"

#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <string.h>

#include "arch/native.h"
#include "base/open.h"
#include "elf/dynamic.h"

enum {
	LONGEST_FIRST_LINE = 256,
	MOST_WORDS = 64,
	/* A program this small can do little but call a library, as python3 does libpython. */
	LARGEST_LAUNCHER = 64 << 10,
};

static char *find_command(const char *name)
{
	const char *directories = getenv("PATH") ?: "/bin:/usr/bin";
	char path[PATH_MAX];

	if (!name)
		return NULL;
	if (strchr(name, '/'))
		return access(name, R_OK | X_OK) ? NULL : realpath(name, NULL);
	do {
		int length = (int)strcspn(directories, ":");

		snprintf(path, sizeof path, "%.*s%s%s", length, directories, length ? "/" : "",
			 name);
		if (!access(path, R_OK | X_OK))
			return realpath(path, NULL);
		directories += length;
	} while (*directories++);
	return NULL;
}

char *command_path_of(const char *name)
{
	return find_command(name) ?: realpath(name, NULL);
}

char *command_program(const char *command)
{
	AUTO_FREE char *path = find_command(command);
	char line[LONGEST_FIRST_LINE + 1] = "", *rest, *word;
	AUTO_FD fd = -1;

	if (path)
		error_destroy(open_regular(-1, path, &fd));
	if (fd < 0 || read(fd, line, LONGEST_FIRST_LINE) < 2 || memcmp(line, "#!", 2) != 0)
		return TAKE(path);
	line[strcspn(line, "\n")] = '\0';
	word = strtok_r(line + 2, " \t", &rest);
	if (word && !strcmp(basename(word), "env"))
		while ((word = strtok_r(NULL, " \t", &rest)) && (*word == '-' || strchr(word, '=')))
			;
	return find_command(word);
}

#ifdef UNSPOOL_STATIC
/* With no libraries of our own to go by, the loader's cache says where the C library is. */
char *command_own_library(const char *name)
{
	AUTO(path_list) found = { 0 };

	if (!strcmp(name, LIBC) || !strcmp(name, NATIVE_LOADER))
		error_destroy(libraries_named(-1, name, &found));
	return found.paths.count ? realpath(found.paths.items[0], NULL) : NULL;
}
#else
struct own_library {
	const char *name, *path;
};

static int match_library(struct dl_phdr_info *library, size_t size, void *context)
{
	struct own_library *own = context;

	(void)size;
	if (*library->dlpi_name && !strcmp(basename(library->dlpi_name), own->name))
		own->path = library->dlpi_name;
	return own->path != NULL;
}

char *command_own_library(const char *name)
{
	struct own_library own = { name, NULL };

	dl_iterate_phdr(match_library, &own);
	return own.path ? realpath(own.path, NULL) : NULL;
}
#endif

char *command_launched_library(const struct elf_file *elf)
{
	AUTO_FREE char *shared = NULL;
	struct elf_dynamic dynamic = { 0 };
	AUTO(elf_data) name = { 0 };
	char jvm[2 * PATH_MAX];

	if (elf->size > LARGEST_LAUNCHER)
		return NULL;
	snprintf(jvm, sizeof jvm, "%.*s../lib/server/libjvm.so",
		 (int)(basename(elf->name) - elf->name), elf->name);
	if (!access(jvm, R_OK))
		return realpath(jvm, NULL);
	error_destroy(elf_dynamic_read(elf, &dynamic));
	if (dynamic.first_library)
		error_destroy(elf_dynamic_name(elf, &dynamic, dynamic.first_library, &name));
	if (!name.data)
		return NULL;
	shared = command_own_library((const char *)name.data);
	return shared ? NULL : library_needed_by(elf->name, (const char *)name.data);
}

static struct error *add_files_of(const char *command, struct path_list *list)
{
	AUTO_FREE char *path = command_program(command);

	return path ? libraries_of_program(path, list) : NULL;
}

struct error *command_files(const char *command, char *const *arguments, struct path_list *list)
{
	size_t words = 0;

	TRY(add_files_of(command, list));
	for (; arguments && *arguments && words < MOST_WORDS; arguments++) {
		AUTO_FREE char *copy = strdup(*arguments);
		char *rest = copy;

		for (char *word; (word = strsep(&rest, " \t\n;&|()'\"")) && words < MOST_WORDS;) {
			const char *value = strchr(word, '=');

			words += *word != '\0';
			/* As in LD_PRELOAD=/lib/libjemalloc.so, which need not be executable. */
			if (value && strchr(value, '/'))
				TRY(libraries_of_program(value + 1, list));
			else if (*word)
				TRY(add_files_of(word, list));
		}
	}
	return NULL;
}
