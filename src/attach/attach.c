#include "attach/attach.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>

#include "attach/attributes.h"
#include "attach/convert.h"
#include "attach/replacement.h"
#include "base/numbers.h"
#include "base/output.h"
#include "elf/tree.h"

struct run {
	const struct attach_options *options;
	struct elf_tree tree;
	/* Files that are converted, and have names that still lead to the old contents. */
	VECTOR(struct replacement) linked;
};

static void refuse(const struct attach_options *options, const char *path, struct error *error)
{
	const struct attach_result result = { path, ATTACH_REFUSED, .message = error->message };

	options->report(options->context, &result);
	error_destroy(error);
}

static struct attach_result result_of(const struct conversion *conversion)
{
	const struct sframe_report *report = &conversion->plan.report;
	struct attach_result result = {
		.path = conversion->elf->name,
		.outcome = conversion->had_sframe ? ATTACH_REPLACED : ATTACH_ADDED,
		.old_size = conversion->elf->size,
		.new_size = conversion->elf->size,
		.cfi_bytes = report->cfi_bytes,
		.cfi_bytes_covered = report->cfi_bytes_covered,
		.derived_bytes_covered = report->derived_bytes_covered,
	};

	if (conversion->is_needless)
		result.outcome = ATTACH_UNCHANGED;
	return result;
}

static struct error *send_file(int fd, uint64_t size, struct output *output)
{
	uint8_t buffer[64 << 10];

	for (uint64_t done = 0; done < size;) {
		ssize_t got = pread(fd, buffer, MIN(sizeof buffer, size - done), (off_t)done);

		if (got <= 0)
			return error_errno(got ? errno : EIO, "cannot read it");
		if (fwrite(buffer, (size_t)got, 1, output->stream) != 1)
			return error_errno(errno, "cannot write %s", output->path);
		done += (uint64_t)got;
	}
	return fflush(output->stream) ? error_errno(errno, "cannot write %s", output->path) : NULL;
}

/* The new file is made and checked in memory, since the output may be a pipe. */
static struct error *write_copy(const struct elf_file *elf, const char *path,
				const struct attach_options *options)
{
	AUTO(conversion) conversion = { elf, options->sframe, .warnings = options->warnings };
	AUTO(output) output = { 0 };
	AUTO_FD scratch = memfd_create("unspool-attach", MFD_CLOEXEC);
	struct attach_result result;
	struct stat status;

	if (scratch < 0 || fstat(elf->fd, &status))
		return error_errno(errno, "cannot copy it");
	TRY(output_open(&output, path));
	if (isatty(fileno(output.stream)))
		return error_new("it is not text; give -o FILE, or redirect the output");
	TRY(conversion_prepare(&conversion));
	result = result_of(&conversion);
	if (!conversion.is_needless)
		TRY(conversion_write(&conversion, scratch, &result.new_size));
	TRY(send_file(conversion.is_needless ? elf->fd : scratch, result.new_size, &output));
	if (output.name)
		warn_of(options->warnings,
			error_prefix(attributes_copy(elf->fd, &status, fileno(output.stream)),
				     "%s: warning", path));
	TRY(output_commit(&output));
	options->report(options->context, &result);
	return NULL;
}

static bool is_same_file(const struct stat *one, const struct stat *other)
{
	return one->st_dev == other->st_dev && one->st_ino == other->st_ino;
}

static bool is_same_name(const char *one, const char *other)
{
	AUTO_FREE char *first = realpath(one, NULL);
	AUTO_FREE char *second = realpath(other, NULL);

	return first && second && !strcmp(first, second);
}

void attach_to_copy(const char *path, const char *output, const struct attach_options *options)
{
	AUTO_PTR(elf_file) elf = NULL;
	struct error *error = elf_file_open(path, &elf);

	if (!error && is_same_name(path, output))
		error = error_new("%s: the output is the same file; use --in-place", path);
	if (!error)
		error = error_prefix(write_copy(elf, output, options), "%s", path);
	if (error)
		refuse(options, path, error);
}

static void forget_links(struct run *run, struct replacement *earlier)
{
	replacement_deinit(earlier);
	*earlier = run->linked.items[--run->linked.count];
}

static struct error *relink(struct run *run, struct replacement *earlier,
			    const struct tree_file *file)
{
	const struct attach_result result = { .path = file->elf->name, .outcome = ATTACH_LINKED };

	TRY(replacement_link(earlier, file->directory, file->name));
	if (file->status.st_nlink == 1)
		forget_links(run, earlier);
	run->options->report(run->options->context, &result);
	return NULL;
}

/* Takes `replacement`. Each costs descriptors, so the oldest give way. */
static struct error *remember_links(struct run *run, struct replacement *replacement)
{
	enum {
		REMEMBERED = 128
	};

	if (run->linked.count == REMEMBERED) {
		replacement_deinit(run->linked.items);
		memmove(run->linked.items, run->linked.items + 1,
			--run->linked.count * sizeof *replacement);
	}
	TRY(VECTOR_PUSH(&run->linked, *replacement));
	*replacement = (struct replacement){ 0 };
	return NULL;
}

static struct error *replace(struct run *run, const struct tree_file *file)
{
	const struct attach_options *options = run->options;
	AUTO(conversion)
	conversion = { file->elf, options->sframe, .is_in_place = true,
		       .warnings = options->warnings };
	AUTO(replacement) replacement = { 0 };
	struct attach_result result;

	VECTOR_EACH(earlier, &run->linked)
		if (is_same_file(&earlier->original, &file->status))
			return relink(run, earlier, file);
	TRY(conversion_prepare(&conversion));
	result = result_of(&conversion);
	if (!conversion.is_needless) {
		TRY(replacement_open(&replacement, file->directory, file->name, &file->status));
		TRY(conversion_write(&conversion, replacement.fd, &result.new_size));
		TRY(attributes_copy(file->elf->fd, &file->status, replacement.fd));
		TRY(replacement_commit(&replacement));
	}
	if (!conversion.is_needless && file->status.st_nlink > 1) {
		warn_of(options->warnings,
			error_new("%s: warning: it has %zu hard links; any outside the paths given "
				  "keep the old contents",
				  file->elf->name, (size_t)file->status.st_nlink));
		warn_of(options->warnings, remember_links(run, &replacement));
	}
	options->report(options->context, &result);
	return NULL;
}

/* A path that was given may be a symbolic link, which must stay one. */
static struct error *replace_given(struct run *run, struct tree_file file)
{
	AUTO_FREE char *path = realpath(file.name, NULL);
	AUTO_FD directory = -1;
	char *slash;

	if (!path)
		return error_errno(errno, "cannot find it");
	slash = strrchr(path, '/');
	*slash = '\0';
	directory = open(*path ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (directory < 0)
		return error_errno(errno, "cannot open its directory");
	file.directory = directory;
	file.name = slash + 1;
	return replace(run, &file);
}

static struct error *visit(void *context, const struct tree_file *file)
{
	struct run *run = context;
	bool is_given = file->directory == AT_FDCWD;
	struct error *error = is_given ? replace_given(run, *file) : replace(run, file);
	struct attach_result result = { .path = file->elf->name, .outcome = ATTACH_PASSED_OVER };

	/* The walk would skip this file's other names, and each has to be replaced. */
	if (file->status.st_nlink > 1) {
		intern_deinit(&run->tree.seen);
		run->tree.seen = (struct intern){ 0 };
	}
	error = error_prefix(error, "%s", file->elf->name);
	if (!error || is_given || error->code != ENOEXEC)
		return error;
	result.message = error->message;
	run->options->report(run->options->context, &result);
	error_destroy(error);
	return NULL;
}

static void fail(void *context, const char *path, struct error *error)
{
	refuse(((struct run *)context)->options, path, error);
}

void attach_in_place(char *const *paths, size_t count, const struct attach_options *options)
{
	struct run run = { options, .tree = { .visit = visit, .fail = fail, .context = &run } };

	for (size_t i = 0; i < count; i++)
		elf_tree_walk(&run.tree, paths[i]);
	elf_tree_deinit(&run.tree);
	VECTOR_EACH(replacement, &run.linked)
		replacement_deinit(replacement);
	VECTOR_DEINIT(&run.linked);
}
