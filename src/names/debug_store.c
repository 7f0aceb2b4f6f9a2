#include "names/debug_store.h"

#include <dirent.h>
#include <elf.h>
#include <limits.h>
#include <stdio.h>

#include "base/numbers.h"
#include "elf/debug_file.h"

enum worth {
	USELESS,
	SECOND_BEST,
	BEST,
};

struct hunt {
	const char *build_id, *path;
	enum worth (*judge)(const struct elf_file *elf);
	struct elf_file *found;
	enum worth worth;
};

void debug_store_deinit(struct debug_store *store)
{
	debuginfod_destroy(TAKE(store->server));
	intern_deinit(&store->listed);
}

static enum worth judge_code(const struct elf_file *elf)
{
	VECTOR_EACH(section, &elf->sections)
		if ((section->flags & SHF_EXECINSTR) && section->type == SHT_NOBITS)
			return USELESS;
	return elf->segments.count ? BEST : USELESS;
}

static enum worth judge_debug(const struct elf_file *elf)
{
	if (debug_file_has_dwarf(elf))
		return BEST;
	return elf_find_section(elf, ".symtab") || elf_find_section(elf, ".gnu_debugdata")
		       ? SECOND_BEST
		       : USELESS;
}

/* What dwz shares may be strings alone, and a .dwo is checked by its reader. */
static enum worth judge_referred(const struct elf_file *elf)
{
	return elf->segments.count ? USELESS : BEST;
}

/* Takes `elf`, which may be NULL. */
static void consider(struct hunt *hunt, struct elf_file *elf)
{
	enum worth worth =
		elf && !strcmp(elf->build_id, hunt->build_id) ? hunt->judge(elf) : USELESS;

	if (worth <= hunt->worth) {
		elf_file_destroy(elf);
		return;
	}
	elf_file_destroy(hunt->found);
	hunt->found = elf;
	hunt->worth = worth;
}

static void try_path(struct hunt *hunt, const char *directory, const char *middle, const char *name,
		     const char *ending)
{
	struct elf_file *elf = NULL;
	char path[PATH_MAX];

	if (hunt->worth == BEST ||
	    snprintf(path, sizeof path, "%s%s%s%s", directory, middle, name, ending) >= PATH_MAX)
		return;
	error_destroy(elf_file_open(path, &elf));
	consider(hunt, elf);
}

static void try_directory(struct hunt *hunt, const char *directory)
{
	static const char *const trees[] = { "/.build-id/", "/", "/usr/lib/debug/.build-id/" };
	static const char *const endings[] = { ".debug", "" };
	const char *id = hunt->build_id;
	char split_id[2 * ELF_BUILD_ID_MAX + 2];

	(void)snprintf(split_id, sizeof split_id, "%.2s/%s", id, id[0] ? id + 2 : "");
	for (size_t i = 0; i < ARRAY_COUNT(endings); i++) {
		for (size_t j = 0; id[0] && j < ARRAY_COUNT(trees); j++)
			try_path(hunt, directory, trees[j], split_id, endings[i]);
		try_path(hunt, directory, "/", hunt->path, endings[i]);
		try_path(hunt, directory, "/usr/lib/debug/", hunt->path, endings[i]);
		try_path(hunt, directory, "/", basename(hunt->path), endings[i]);
	}
	/* A copy of /usr/lib/debug, and one of debuginfod's cache. */
	if (strstr(hunt->path, "/.dwz/"))
		try_path(hunt, directory, "", strstr(hunt->path, "/.dwz/"), "");
	try_path(hunt, directory, "/", id, "/debuginfo");
	try_path(hunt, directory, "/", id, "/executable");
}

static struct error *list_file(struct debug_store *store, const char *directory, const char *name)
{
	AUTO_PTR(elf_file) elf = NULL;
	char path[PATH_MAX], key[sizeof elf->build_id + PATH_MAX];
	uint32_t id;

	(void)snprintf(path, sizeof path, "%s/%s", directory, name);
	error_destroy(elf_file_open(path, &elf));
	if (!elf || !elf->build_id[0])
		return NULL;
	return intern_add(&store->listed, key,
			  (size_t)snprintf(key, sizeof key, "%s%c%s", elf->build_id, 0, path), &id);
}

static void list_directories(struct debug_store *store)
{
	store->is_listed = true;
	for (size_t i = 0; i < store->directory_count; i++) {
		DIR *directory = opendir(store->directories[i]);

		if (!directory)
			continue;
		for (const struct dirent *entry; (entry = readdir(directory));)
			warn_of(store->warnings,
				list_file(store, store->directories[i], entry->d_name));
		closedir(directory);
	}
}

/* A saved profile can hold any text there, and it becomes part of paths and URLs. */
static bool is_build_id(const char *text)
{
	size_t size = strspn(text, "0123456789abcdef");

	return !text[size] && size >= 4 && size <= 2 * (size_t)ELF_BUILD_ID_MAX;
}

static struct elf_file *run(struct debug_store *store, struct hunt *hunt, enum debuginfod_kind kind)
{
	for (size_t i = 0; i < store->directory_count; i++)
		try_directory(hunt, store->directories[i]);
	if (hunt->worth == BEST || !hunt->build_id[0])
		return hunt->found;
	if (!store->is_listed)
		list_directories(store);
	for (uint32_t i = 0; i < intern_count(&store->listed); i++) {
		const char *key = intern_data(&store->listed, i);

		if (!strcmp(key, hunt->build_id))
			try_path(hunt, key + strlen(key) + 1, "", "", "");
	}
	if (hunt->worth != BEST && store->server)
		consider(hunt, debuginfod_fetch(store->server, kind, hunt->build_id, hunt->path));
	return hunt->found;
}

struct error *debug_store_find_code(struct debug_store *store, const struct profile *profile,
				    const struct profile_mapping *mapping, struct elf_file **elf)
{
	struct hunt hunt = { profile_string(profile, mapping->build_id),
			     profile_string(profile, mapping->path), .judge = judge_code };

	if (!is_build_id(hunt.build_id))
		return error_new(
			"%s has no build id in the profile, so no file can be told to be it",
			hunt.path);
	try_path(&hunt, hunt.path, "", "", "");
	*elf = run(store, &hunt, DEBUGINFOD_EXECUTABLE);
	if (*elf)
		return NULL;
	return error_new("cannot find %s with build id %s; give its folder with --debug-dir",
			 hunt.path, hunt.build_id);
}

struct elf_file *debug_store_find_debug(struct debug_store *store, const char *build_id,
					const char *path)
{
	struct hunt hunt = { build_id, path, .judge = judge_debug };

	if (!is_build_id(build_id))
		return NULL;
	try_path(&hunt, path, "", "", "");
	try_directory(&hunt, "");
	return run(store, &hunt, DEBUGINFOD_DEBUG_FILE);
}

struct elf_file *debug_store_find_referred(void *store, const char *build_id, const char *path)
{
	struct hunt hunt = { build_id, path, .judge = judge_referred };

	return run(store, &hunt, DEBUGINFOD_DEBUG_FILE);
}
