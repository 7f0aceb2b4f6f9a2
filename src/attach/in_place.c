/* Replaces the files of trees, several at a time, since each waits for the disk. */
#include <errno.h>
#include <fcntl.h>

#include "attach/attach.h"
#include "attach/attributes.h"
#include "attach/convert.h"
#include "attach/pool.h"
#include "attach/replacement.h"
#include "base/inode.h"
#include "elf/tree.h"

struct run {
	const struct attach_options *options;
	struct pool pool;
	/* Files that are converted, and have names that still lead to the old contents. */
	VECTOR(struct replacement) linked;
};

/* One file. It owns all that it uses, since the walk goes on meanwhile. */
struct job {
	struct elf_file *elf;
	struct stat status;
	int directory;
	char *name;
	bool is_given;

	bool lacks_unwind_data;
	struct replacement replacement;
	struct attach_result result;
	struct error *error;
	VECTOR(char *) warnings;
};

static void job_destroy(struct job *job)
{
	if (!job)
		return;
	elf_file_destroy(job->elf);
	fd_cleanup(&job->directory);
	free(job->name);
	replacement_deinit(&job->replacement);
	error_destroy(job->error);
	VECTOR_EACH(warning, &job->warnings)
		free(*warning);
	VECTOR_DEINIT(&job->warnings);
	free(job);
}
DEFINE_AUTO_PTR(job)

/* A path that was given may be a symbolic link, which must stay one. */
static struct error *locate_given(struct job *job, const char *given)
{
	AUTO_FREE char *path = realpath(given, NULL);
	char *slash;

	if (!path)
		return error_errno(errno, "cannot find %s", given);
	slash = strrchr(path, '/');
	*slash = '\0';
	job->name = strdup(slash + 1);
	job->directory = open(*path ? path : "/", O_PATH | O_DIRECTORY | O_CLOEXEC);
	return NULL;
}

static struct error *job_init(struct job *job, const struct tree_file *file)
{
	int fd = -1;

	*job = (struct job){ .directory = -1, .is_given = file->directory == AT_FDCWD };
	job->status = file->status;
	if (job->is_given) {
		TRY(locate_given(job, file->name));
	} else {
		job->name = strdup(file->name);
		job->directory = fcntl(file->directory, F_DUPFD_CLOEXEC, 0);
	}
	if (job->name && job->directory >= 0)
		fd = fcntl(file->elf->fd, F_DUPFD_CLOEXEC, 0);
	if (fd < 0)
		return error_errno(errno, "cannot open %s", file->elf->name);
	return elf_file_create(fd, file->elf->name, &job->elf);
}

static void keep_warning(void *context, const char *message)
{
	struct job *job = context;
	struct error *full = VECTOR_RESERVE(&job->warnings, 1);

	if (!full)
		job->warnings.items[job->warnings.count++] = strdup(message);
	error_destroy(full);
}

static struct error *replace(struct job *job, const struct sframe_options *options)
{
	const struct warnings warnings = { keep_warning, job };
	AUTO(conversion) conversion = { job->elf, *options, .is_in_place = true,
					.warnings = &warnings };
	struct replacement *replacement = &job->replacement;
	struct error *error = conversion_prepare(&conversion);

	/* With a warning, it has some that is damaged. */
	job->lacks_unwind_data = error && error->code == ENODATA && !job->warnings.count &&
				 !conversion.plan.report.gaps.count;
	TRY(error);
	job->result = conversion_result(&conversion);
	if (conversion.is_needless)
		return NULL;
	TRY(replacement_open(replacement, job->directory, job->name, &job->status));
	TRY(conversion_write(&conversion, replacement->fd, &job->result.new_size));
	TRY(attributes_copy(job->elf->fd, &job->status, replacement->fd));
	TRY(replacement_commit(replacement));
	if (job->status.st_nlink > 1)
		warn_of(&warnings,
			error_new("%s: warning: it has %zu hard links; any outside the paths given "
				  "keep the old contents",
				  job->elf->name, (size_t)job->status.st_nlink));
	return NULL;
}

static void work(void *context, void *item)
{
	const struct run *run = context;
	struct job *job = item;

	job->error = error_prefix(replace(job, &run->options->sframe), "%s", job->elf->name);
	if (job->error || job->status.st_nlink == 1)
		replacement_deinit(&job->replacement);
	/* This frees the old file's blocks, which is too slow for the walking thread. */
	close(take_fd(&job->elf->fd));
}

static void forget_links(struct run *run, struct replacement *earlier)
{
	replacement_deinit(earlier);
	*earlier = run->linked.items[--run->linked.count];
}

static struct error *relink(struct run *run, struct replacement *earlier, const struct job *job,
			    const char *path)
{
	const struct attach_result result = { .path = path, .outcome = ATTACH_LINKED };

	pool_drain(&run->pool); /* None of those has links, so `earlier` stays put. */
	TRY(error_prefix(replacement_link(earlier, job->directory, job->name), "%s", path));
	if (job->status.st_nlink == 1)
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

/* What a directory holds need not be fit for SFrame, but a file that is named has to be. */
static enum attach_outcome outcome_of_error(const struct job *job)
{
	if (job->is_given)
		return ATTACH_REFUSED;
	if (job->lacks_unwind_data)
		return ATTACH_NO_UNWIND_DATA;
	return job->error->code == ENOEXEC ? ATTACH_PASSED_OVER : ATTACH_REFUSED;
}

static void finish(void *context, void *item)
{
	struct run *run = context;
	const struct attach_options *options = run->options;
	AUTO_PTR(job) job = item;

	if (job->error) {
		job->result = (struct attach_result){
			.path = job->elf->name,
			.outcome = outcome_of_error(job),
			.message = job->error->message,
		};
	}
	VECTOR_EACH(warning, &job->warnings)
		if (*warning && (!job->error || job->error->code == ENODATA))
			warn_of(options->warnings, error_new("%s", *warning));
	if (job->replacement.name)
		warn_of(options->warnings, remember_links(run, &job->replacement));
	options->report(options->context, &job->result);
}

static struct error *visit(void *context, const struct tree_file *file)
{
	struct run *run = context;
	AUTO_PTR(job) job = malloc(sizeof *job);

	if (!job)
		return error_no_memory();
	TRY(job_init(job, file));
	VECTOR_EACH(earlier, &run->linked)
		if (same_inode(&earlier->original, &file->status))
			return relink(run, earlier, job, file->elf->name);
	pool_add(&run->pool, TAKE(job));
	if (file->status.st_nlink > 1)
		pool_drain(&run->pool);
	return NULL;
}

static void fail(void *context, const char *path, struct error *error)
{
	struct run *run = context;

	pool_drain(&run->pool);
	attach_refuse(run->options, path, error);
}

void attach_in_place(char *const *paths, size_t count, const struct attach_options *options)
{
	struct run run = { .options = options };
	AUTO(elf_tree) tree = { visit, fail, &run, .visits_every_name = true };

	pool_init(&run.pool, work, finish, &run);
	for (size_t i = 0; i < count; i++)
		elf_tree_walk(&tree, paths[i]);
	pool_deinit(&run.pool);
	VECTOR_EACH(replacement, &run.linked)
		replacement_deinit(replacement);
	VECTOR_DEINIT(&run.linked);
}
