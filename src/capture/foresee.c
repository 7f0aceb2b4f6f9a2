#include "capture/foresee.h"

#include <limits.h>
#include <link.h>

#include "base/numbers.h"
#include "base/open.h"
#include "elf/dynamic.h"
#include "runtime/instances.h"

#define LIBC "libc.so.6"

enum {
	LONGEST_FIRST_LINE = 256,
	MOST_WORDS = 64,
	/* A program this small can do little but call a library, as python3 does libpython. */
	LARGEST_LAUNCHER = 64 << 10,
};

/* Gives the path as a mapping would have it, or NULL. */
static char *find_in(const char *directories, const char *name, int mode)
{
	char path[PATH_MAX];

	if (strchr(name, '/'))
		return access(name, mode) ? NULL : realpath(name, NULL);
	do {
		int length = (int)strcspn(directories, ":");

		snprintf(path, sizeof path, "%.*s%s%s", length, directories, length ? "/" : "",
			 name);
		if (!access(path, mode))
			return realpath(path, NULL);
		directories += length;
	} while (*directories++);
	return NULL;
}

static char *find_command(const char *name)
{
	return name ? find_in(getenv("PATH") ?: "/bin:/usr/bin", name, R_OK | X_OK) : NULL;
}

char *foresee_path_of(const char *name)
{
	return find_command(name) ?: realpath(name, NULL);
}

/* The command's own file or, for a script, its interpreter's. */
static char *find_program(const char *command)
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

/* The image keeps its user, and so stays until the command has come to it. */
static struct image *open_image(struct image_set *images, const char *path)
{
	struct image *image = NULL;
	struct elf_file *elf = NULL;

	if (path)
		error_destroy(elf_file_open(path, &elf) ?: image_set_add(images, elf, -1, &image));
	return image;
}

static void build_table(struct image_set *images, struct image *image)
{
	if (image)
		image_table(images, image, IMAGE_ANY_ADDRESS);
}

/* To build it again when a stack meets a gap would take longer than a burst of probes lasts. */
static void build_final_table(struct image_set *images, struct image *image, bool is_urgent)
{
	if (image && !image->table.words)
		image->derives_rows |= is_urgent;
	build_table(images, image);
}

static unsigned try_image(struct image_set *images, struct image *image)
{
	unsigned runtimes = image ? runtimes_in_image(image, images->warnings) : 0;

	if (runtimes)
		build_table(images, image);
	else if (image)
		image->users--;
	return runtimes;
}

#ifdef UNSPOOL_STATIC
/* With no libraries of our own to go by, the loader's cache says where the C library is. */
static char *own_library(const char *name)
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

/* Where unspool's own copy of a library is, or NULL. */
static char *own_library(const char *name)
{
	struct own_library own = { name, NULL };

	dl_iterate_phdr(match_library, &own);
	return own.path ? realpath(own.path, NULL) : NULL;
}
#endif

static int directory_length(const char *path)
{
	return (int)(basename(path) - path);
}

/* A launcher's runtime is the first library that it names, or the JVM that a JDK's tools open. */
static char *find_launched_library(const struct elf_file *elf)
{
	AUTO_FREE char *libc = NULL;
	AUTO_FREE char *shared = NULL;
	struct elf_dynamic dynamic = { 0 };
	AUTO(elf_data) name = { 0 };
	char places[3 * PATH_MAX];

	if (elf->size > LARGEST_LAUNCHER)
		return NULL;
	snprintf(places, sizeof places, "%.*s../lib/server/libjvm.so", directory_length(elf->name),
		 elf->name);
	if (!access(places, R_OK))
		return realpath(places, NULL);
	error_destroy(elf_dynamic_read(elf, &dynamic));
	if (dynamic.first_library)
		error_destroy(elf_dynamic_name(elf, &dynamic, dynamic.first_library, &name));
	if (!name.data)
		return NULL;
	shared = own_library((const char *)name.data);
	libc = own_library(LIBC);
	if (shared || !libc)
		return NULL;
	snprintf(places, sizeof places, "%.*s../lib:%.*s", directory_length(elf->name), elf->name,
		 directory_length(libc), libc);
	return find_in(places, (const char *)name.data, R_OK);
}

unsigned foresee_command(struct image_set *images, const char *command, bool is_urgent)
{
	static const char *const in_every_stack[] = { LIBC, NATIVE_LOADER };
	AUTO_FREE char *path = find_program(command);
	struct image *program = open_image(images, path);
	unsigned runtimes = try_image(images, program);

	if (is_urgent)
		build_final_table(images, open_image(images, path), true);
	if (program && !runtimes) {
		AUTO_FREE char *library = find_launched_library(program->elf);

		runtimes = try_image(images, open_image(images, library));
	}
	for (size_t i = 0; (runtimes || is_urgent) && i < ARRAY_COUNT(in_every_stack); i++) {
		AUTO_FREE char *library = own_library(in_every_stack[i]);

		build_final_table(images, open_image(images, library), is_urgent);
	}
	return runtimes;
}

unsigned foresee_process(const struct process_view *view, bool is_urgent)
{
	struct image_set *images = &view->table->files.images;
	unsigned runtimes;

	runtimes_update(view, true);
	runtimes = runtimes_in_process(view->process);
	VECTOR_EACH(mapping, &view->process->space.mappings) {
		struct image *image = mapping->file ? mapping->file->image : NULL;
		bool is_libc = image && !strcmp(basename(mapping->file->path), LIBC);

		/* The program itself is mapped lowest. */
		if (is_urgent && (is_libc || mapping == view->process->space.mappings.items))
			build_final_table(images, image, true);
		else if (image && runtimes &&
			 (is_libc || runtimes_in_image(image, images->warnings)))
			build_table(images, image);
	}
	return runtimes;
}

static struct error *add_files_of(const char *command, struct path_list *list)
{
	AUTO_FREE char *path = find_program(command);

	return path ? libraries_of_program(path, list) : NULL;
}

struct error *foresee_files(const char *command, char *const *arguments, struct path_list *list)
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
