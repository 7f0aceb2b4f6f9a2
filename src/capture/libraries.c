#include "capture/libraries.h"

#include <ctype.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "arch/native.h"
#include "base/numbers.h"
#include "base/open.h"
#include "elf/dynamic.h"

#define CACHE_MAGIC "glibc-ld.so.cache1.1"
#define GLIBC_DIRECTORIES                                      \
	"/lib/" NATIVE_NAME "-linux-gnu:/usr/lib/" NATIVE_NAME \
	"-linux-gnu:/lib64:/usr/lib64:/lib:/usr/lib"
#define MUSL_DIRECTORIES "/lib:/usr/local/lib:/usr/lib"

enum {
	MOST_OBJECTS = 2048,
	LARGEST_SETTINGS = 16 << 20,
	CACHE_HEADER_SIZE = 48,
};

struct object {
	char *path; /* As it was found. */
	char *name; /* As it was asked for. */
	char *rpath, *runpath;
	size_t loader; /* The object that needed it. The program is the first, and its own. */
};

struct loading {
	VECTOR(struct object) objects;
	struct elf_data cache, musl_path;
	bool is_musl;
};

static void loading_deinit(struct loading *loading)
{
	VECTOR_EACH(object, &loading->objects) {
		free(object->path);
		free(object->name);
		free(object->rpath);
		free(object->runpath);
	}
	VECTOR_DEINIT(&loading->objects);
	elf_data_deinit(&loading->cache);
	elf_data_deinit(&loading->musl_path);
}

void path_list_deinit(struct path_list *list)
{
	VECTOR_EACH(path, &list->paths)
		free(*path);
	VECTOR_DEINIT(&list->paths);
}

/* Takes `path`, which may be NULL. */
static struct error *path_list_add(struct path_list *list, char *path)
{
	AUTO_FREE char *owned = path;

	VECTOR_EACH(known, &list->paths)
		if (path && !strcmp(*known, path))
			return NULL;
	TRY(VECTOR_RESERVE(&list->paths, 1));
	if (path)
		list->paths.items[list->paths.count++] = TAKE(owned);
	return NULL;
}

/* Empty if the file cannot be read. */
static struct elf_data read_settings(int root_fd, const char *path)
{
	struct elf_data data = { 0 };
	struct stat status;
	AUTO_FD fd = -1;

	error_destroy(open_for_author((struct author){ 0 }, root_fd, path, &fd));
	if (fd < 0 || fstat(fd, &status) || status.st_size > LARGEST_SETTINGS)
		return data;
	data.data = calloc(1, (size_t)status.st_size + 1);
	if (data.data && read(fd, data.data, (size_t)status.st_size) == status.st_size)
		data.size = (size_t)status.st_size;
	return data;
}

struct cache_cursor {
	struct reader entries, strings;
	uint32_t left;
};

/* The table may follow one in an older format. Its offsets count from its own header. */
static struct cache_cursor cache_cursor_of(const struct elf_data *cache)
{
	const uint8_t *start =
		cache->size ? memmem(cache->data, cache->size, CACHE_MAGIC, strlen(CACHE_MAGIC))
			    : NULL;
	struct bytes table = { start, start ? cache->size - (size_t)(start - cache->data) : 0 };
	struct cache_cursor cursor = { .strings = reader_of(table, "ld.so.cache") };

	cursor.entries = cursor.strings;
	reader_take(&cursor.entries, strlen(CACHE_MAGIC));
	cursor.left = reader_u32(&cursor.entries);
	reader_seek(&cursor.entries, CACHE_HEADER_SIZE);
	return cursor;
}

static const char *string_at(struct reader strings, uint32_t offset)
{
	reader_seek(&strings, offset);
	return reader_string(&strings);
}

static bool cache_next(struct cache_cursor *cursor, const char **name, const char **path)
{
	while (cursor->left && !cursor->entries.failed) {
		uint32_t flags = reader_u32(&cursor->entries);

		cursor->left--;
		*name = string_at(cursor->strings, reader_u32(&cursor->entries));
		*path = string_at(cursor->strings, reader_u32(&cursor->entries));
		reader_take(&cursor->entries, 12);
		if (flags == NATIVE_CACHE_FLAGS)
			return true;
	}
	return false;
}

/* A loader passes over a file that is for another machine. */
static bool try_file(struct loading *loading, const char *path, const char *name, size_t loader)
{
	AUTO_PTR(elf_file) elf = NULL;
	struct object object = { .loader = loader };
	struct error *error;

	error_destroy(elf_file_open(path, &elf));
	if (!elf || !elf->arch || loading->objects.count >= MOST_OBJECTS)
		return false;
	object.path = strdup(path);
	object.name = strdup(name);
	error = object.path && object.name ? VECTOR_PUSH(&loading->objects, object)
					   : error_no_memory();
	if (error) {
		free(object.path);
		free(object.name);
	}
	error_destroy(error);
	return !error;
}

/* Copies `length` bytes of `text`, with the directory of `owner` in place of $ORIGIN. */
static void expand_origin(char path[PATH_MAX], const char *text, size_t length, const char *owner)
{
	size_t token = !strncmp(text, "$ORIGIN", 7) ? 7 : !strncmp(text, "${ORIGIN}", 9) ? 9 : 0;
	int origin = token ? (int)(basename(owner) - owner) : 0;

	snprintf(path, PATH_MAX, "%s%.*s%.*s", (token ? origin : (int)length) ? "" : ".", origin,
		 owner, (int)(length - token), text + token);
}

static bool try_directories(struct loading *loading, const char *directories, size_t owner,
			    const char *name, size_t loader)
{
	static const char *const levels[] = { "glibc-hwcaps/x86-64-v4/", "glibc-hwcaps/x86-64-v3/",
					      "glibc-hwcaps/x86-64-v2/", "" };

	while (directories && *directories) {
		size_t length = strcspn(directories, ":;\n");
		char directory[PATH_MAX], path[2 * PATH_MAX];

		expand_origin(directory, directories, length, loading->objects.items[owner].path);
		for (size_t i = 0; i < ARRAY_COUNT(levels); i++) {
			snprintf(path, sizeof path, "%s/%s%s", directory, levels[i], name);
			if (try_file(loading, path, name, loader) && !*levels[i])
				return true;
		}
		directories += length + (directories[length] != '\0');
	}
	return false;
}

/* An RPATH also serves what its object's libraries need. In musl, so does a RUNPATH. */
static bool try_inherited_paths(struct loading *loading, const char *name, size_t loader)
{
	for (size_t at = loader;; at = loading->objects.items[at].loader) {
		const struct object *object = &loading->objects.items[at];
		const char *runpath = loading->is_musl ? object->runpath : NULL;

		if (try_directories(loading, object->runpath ? runpath : object->rpath, at, name,
				    loader))
			return true;
		if (!at)
			return false;
	}
}

static bool try_cache(struct loading *loading, const char *name, size_t loader)
{
	struct cache_cursor cursor = cache_cursor_of(&loading->cache);
	bool is_found = false;

	for (const char *key, *path; cache_next(&cursor, &key, &path);)
		is_found |= !strcmp(key, name) && try_file(loading, path, name, loader);
	return is_found;
}

static bool load(struct loading *loading, const char *name, size_t loader)
{
	const char *runpath = loading->objects.items[loader].runpath;
	const char *from_user = getenv("LD_LIBRARY_PATH");
	char path[PATH_MAX];

	VECTOR_EACH(object, &loading->objects)
		if (!strcmp(object->name, name))
			return true;
	if (strchr(name, '/')) {
		expand_origin(path, name, strlen(name), loading->objects.items[loader].path);
		return try_file(loading, path, name, loader);
	}
	/* musl's loader is its C library too. */
	if (loading->is_musl)
		return !strncmp(name, "libc.", strlen("libc.")) ||
		       try_directories(loading, from_user, 0, name, loader) ||
		       try_inherited_paths(loading, name, loader) ||
		       try_directories(loading, (char *)loading->musl_path.data ?: MUSL_DIRECTORIES,
				       0, name, loader);
	return (!runpath && try_inherited_paths(loading, name, loader)) ||
	       try_directories(loading, from_user, 0, name, loader) ||
	       try_directories(loading, runpath, loader, name, loader) ||
	       try_cache(loading, name, loader) ||
	       try_directories(loading, GLIBC_DIRECTORIES, 0, name, loader);
}

static void preload(struct loading *loading, const char *names)
{
	AUTO_FREE char *copy = names ? strdup(names) : NULL;
	char *rest = copy;

	for (const char *name; (name = strsep(&rest, ": \t\n"));)
		if (*name)
			load(loading, name, 0);
}

static struct error *load_interpreter(struct loading *loading, const struct elf_file *elf)
{
	const struct elf_segment *segment = elf_find_segment(elf, PT_INTERP);
	AUTO(elf_data) for_everyone = { 0 };
	AUTO(elf_data) data = { 0 };
	const char *path;

	if (!segment)
		return NULL;
	TRY(elf_read_range(elf, segment->offset, MIN(segment->file_size, PATH_MAX), &data));
	path = (const char *)data.data;
	loading->is_musl = strstr(path, "musl");
	try_file(loading, path, basename(path), 0);
	if (loading->is_musl) {
		loading->musl_path = read_settings(-1, "/etc/ld-musl-" NATIVE_NAME ".path");
	} else {
		loading->cache = read_settings(-1, "/etc/ld.so.cache");
		for_everyone = read_settings(-1, "/etc/ld.so.preload");
	}
	preload(loading, getenv("LD_PRELOAD"));
	preload(loading, (const char *)for_everyone.data);
	return NULL;
}

/* Appends the strings that entries with `tag` name. */
static struct error *read_names(const struct elf_file *elf, uint64_t tag, struct path_list *names)
{
	const struct elf_segment *segment = elf_find_segment(elf, PT_DYNAMIC);
	AUTO(elf_data) entries = { 0 };
	struct elf_dynamic dynamic;
	struct reader reader;

	if (!segment)
		return NULL;
	TRY(elf_dynamic_read(elf, &dynamic));
	TRY(elf_read_address(elf, segment->address, segment->file_size, &entries));
	reader = reader_of(elf_data_bytes(&entries), ".dynamic");
	for (uint64_t found; (found = reader_u64(&reader)) != DT_NULL;) {
		uint64_t value = reader_u64(&reader);
		AUTO(elf_data) name = { 0 };

		if (found == tag && names->paths.count < MOST_OBJECTS) {
			TRY(elf_dynamic_name(elf, &dynamic, value, &name));
			TRY(path_list_add(names, strdup((const char *)name.data)));
		}
	}
	return NULL;
}

static char *read_name(const struct elf_file *elf, uint64_t tag)
{
	AUTO(path_list) names = { 0 };

	error_destroy(read_names(elf, tag, &names));
	return names.paths.count ? TAKE(names.paths.items[0]) : NULL;
}

static struct error *load_needs(struct loading *loading, size_t index)
{
	AUTO_PTR(elf_file) elf = NULL;
	AUTO(path_list) needs = { 0 };

	TRY(elf_file_open(loading->objects.items[index].path, &elf));
	loading->objects.items[index].rpath = read_name(elf, DT_RPATH);
	loading->objects.items[index].runpath = read_name(elf, DT_RUNPATH);
	if (!index)
		TRY(load_interpreter(loading, elf));
	TRY(read_names(elf, DT_NEEDED, &needs));
	VECTOR_EACH(name, &needs.paths)
		load(loading, *name, index);
	return NULL;
}

struct error *libraries_of_program(const char *path, struct path_list *list)
{
	AUTO(loading) loading = { 0 };

	try_file(&loading, path, "", 0);
	for (size_t i = 0; i < loading.objects.count; i++) {
		error_destroy(load_needs(&loading, i));
		TRY(path_list_add(list, realpath(loading.objects.items[i].path, NULL)));
	}
	return NULL;
}

char *library_needed_by(const char *program, const char *name)
{
	AUTO(loading) loading = { 0 };

	if (try_file(&loading, program, "", 0))
		error_destroy(load_needs(&loading, 0));
	VECTOR_EACH(object, &loading.objects)
		if (!strcmp(object->name, name))
			return realpath(object->path, NULL);
	return NULL;
}

static bool has_stem(const char *name, const char *stem)
{
	size_t length = strlen(stem);

	return !strncmp(name, stem, length) &&
	       (!name[length] || name[length] == '.' ||
		(name[length] == '-' && isdigit((unsigned char)name[length + 1])));
}

bool library_name_matches(const char *name, const char *wanted)
{
	return has_stem(name, wanted) || (!strncmp(name, "lib", 3) && has_stem(name + 3, wanted));
}

struct error *libraries_named(int root_fd, const char *wanted, struct path_list *list)
{
	AUTO(elf_data) cache = read_settings(root_fd, "/etc/ld.so.cache");
	struct cache_cursor cursor = cache_cursor_of(&cache);

	for (const char *name, *path; cache_next(&cursor, &name, &path);)
		if (library_name_matches(name, wanted))
			TRY(path_list_add(list, strdup(path)));
	return NULL;
}
