#include "cli/names.h"

#include <errno.h>
#include <signal.h>
#include <sys/stat.h>

#include "base/numbers.h"
#include "cli/cli.h"
#include "names/forms.h"
#include "names/missing.h"
#include "names/resolve.h"

enum {
	MOST_FILES_LISTED = 5,
};

static struct error *add_directory(struct name_options *options, const char *path)
{
	struct stat status;

	if (stat(path, &status))
		return error_errno(errno, "--debug-dir %s", path);
	if (!S_ISDIR(status.st_mode))
		return error_new("--debug-dir takes a directory, and %s is not one", path);
	if (options->directory_count == MOST_DEBUG_DIRS)
		return error_new("--debug-dir can be given %d times at most", MOST_DEBUG_DIRS);
	options->directories[options->directory_count++] = path;
	return NULL;
}

struct error *name_options_parse(struct name_options *options, int option, const char *argument)
{
	options->full_names |= option == NAME_OPTION_FULL_NAMES;
	options->no_inline |= option == NAME_OPTION_NO_INLINE;
	return option == NAME_OPTION_DEBUG_DIR ? add_directory(options, argument) : NULL;
}

/* `record` blocks these signals, and must still save its profile after one. */
static bool show_download(const char *name, uint64_t bytes, uint64_t total)
{
	static const char *told;
	sigset_t pending;

	if (told != name)
		cli_note("asking debuginfod for the debug file of %s", name);
	told = name;
	if (total && cli_has_progress())
		cli_progress(false, "unspool: %.1f of %.1f MB", (double)bytes / 1e6,
			     (double)total / 1e6);
	return sigpending(&pending) ||
	       !(sigismember(&pending, SIGINT) || sigismember(&pending, SIGTERM));
}

struct error *name_options_open_store(const struct name_options *options, struct debug_store *store)
{
	*store = (struct debug_store){ options->directories, options->directory_count,
				       .warnings = &cli_warnings };
	return debuginfod_create(show_download, &cli_warnings, &store->server);
}

static struct error *resolve(const struct name_options *options, struct profile *profile)
{
	AUTO(debug_store) store = { 0 };
	size_t improved;

	TRY(name_options_open_store(options, &store));
	if (!store.server && !store.directory_count)
		return NULL;
	TRY(names_resolve(profile, &store, &improved));
	cli_clear_progress();
	if (!improved && store.directory_count)
		cli_note("--debug-dir added no names: no file there has the build id of one that "
			 "lacks them");
	return NULL;
}

struct error *name_options_apply(const struct name_options *options, struct profile *profile)
{
	TRY(resolve(options, profile));
	if (options->no_inline)
		names_drop_inlined(profile);
	return options->full_names ? names_make_full(profile) : NULL;
}

void names_print_missing(const struct profile *profile)
{
	AUTO(nameless_files) files = { 0 };
	bool can_be_named_later = false;
	size_t listed = 0;

	if (!profile || cli_error(nameless_files_find(&files, profile)))
		return;
	VECTOR_EACH(file, &files.list) {
		const char *path = profile_string(profile, file->mapping->path);
		double share = 100.0 * (double)file->value / (double)MAX(files.total, 1);

		/* No package has names for anonymous code, or for the vdso. */
		if (share < 1 || path[0] != '/')
			continue;
		if (listed++ < MOST_FILES_LISTED)
			cli_detail("%.1f%% have frames without names in %s%s", share, path,
				   file->mapping->build_id ? "" : " (no build id)");
		can_be_named_later |= file->mapping->build_id != 0;
	}
	if (listed > MOST_FILES_LISTED)
		cli_detail("and so do %zu more files", listed - MOST_FILES_LISTED);
	if (can_be_named_later)
		cli_detail("for names, install the -dbgsym or -debuginfo packages or set "
			   "DEBUGINFOD_URLS; `unspool report --debug-dir DIR` adds them later");
	else if (listed)
		cli_detail("for names, record files that are not stripped");
}
