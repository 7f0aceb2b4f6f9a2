#include "cli/record/outputs.h"

#include <sys/stat.h>

#include "base/inode.h"
#include "cli/record/stats.h"

/* Pipes, sockets and redirections: where the command's own output would spoil ours. */
static bool shares_stdout(const struct output *file)
{
	struct stat ours, standard;

	return fstat(fileno(file->stream), &ours) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
	       same_inode(&ours, &standard) && !S_ISCHR(ours.st_mode);
}

static struct error *choose_format(struct record_output *output, const char *path)
{
	if (!view_format_of_path(path, &output->format)) {
		if (output->file.name)
			return error_new("cannot tell the format of %s: end its name in .pb.gz, "
					 ".html, .svg or .folded",
					 path);
		output->format = VIEW_PPROF;
	}
	if (output->format == VIEW_PPROF && !output->file.name &&
	    isatty(fileno(output->file.stream)))
		return error_new(
			"%s is a terminal, and pprof is binary: redirect it, or name a file",
			output->file.path);
	return NULL;
}

static struct error *add_output(struct record_outputs *outputs, const char *path, bool is_stats)
{
	struct record_output *output;

	TRY(VECTOR_PUSH(&outputs->list, (struct record_output){ .is_stats = is_stats }));
	output = &outputs->list.items[outputs->list.count - 1];
	TRY(output_open(&output->file, path));
	for (const struct record_output *other = outputs->list.items; other < output; other++)
		if (output_same_file(&other->file, &output->file))
			return error_new("%s is named as an output twice", path);
	if (shares_stdout(&output->file)) {
		if (outputs->use_stdout)
			return error_new("only one output can go to standard output");
		outputs->use_stdout = true;
	}
	/* Where the unfinished file needs a name, a kill would leave it behind. */
	if (output->file.temporary[0])
		output_set_aside(&output->file);
	return is_stats ? NULL : choose_format(output, path);
}

struct error *record_outputs_open(struct record_outputs *outputs,
				  const struct record_options *options)
{
	VECTOR_EACH(path, &options->paths)
		TRY(add_output(outputs, *path, false));
	return options->stats_path ? add_output(outputs, options->stats_path, true) : NULL;
}

void record_outputs_deinit(struct record_outputs *outputs)
{
	VECTOR_EACH(output, &outputs->list)
		output_deinit(&output->file);
	VECTOR_DEINIT(&outputs->list);
}

static struct error *save(struct record_output *output, const struct profile *profile,
			  const char *title, const struct recorder_stats *stats)
{
	const struct view_options view = { .title = title };
	struct error *error = NULL;

	TRY(output_resume(&output->file));
	if (output->is_stats)
		record_stats_write(stats, output->file.stream);
	else
		error = view_write(profile, output->format, &view, output->file.stream);
	/* Any other error, such as a limit's, has more to say than its code. */
	if (error && error->code && ferror(output->file.stream)) {
		int code = error->code;

		error_destroy(error);
		return error_errno(code, "cannot write %s", output->file.path);
	}
	TRY(error_prefix(error, "cannot write %s", output->file.path));
	TRY(output_commit(&output->file));
	output->saved = true;
	return NULL;
}

bool record_outputs_save(struct record_outputs *outputs, const struct profile *profile,
			 const char *title, const struct recorder_stats *stats)
{
	bool all_saved = true;

	VECTOR_EACH(output, &outputs->list) {
		if (profile || output->is_stats)
			cli_error(save(output, profile, title, stats));
		if (!output->saved) {
			/* On a full disk, this makes room for the next. */
			output_deinit(&output->file);
			all_saved = false;
		}
	}
	return all_saved;
}

bool record_outputs_have_file(const struct record_outputs *outputs)
{
	VECTOR_EACH(output, &outputs->list)
		if (output->file.name)
			return true;
	return false;
}

struct placeholder {
	const struct profile *profile;
	enum view_format format;
	struct view_options view;
};

static struct error *fill_placeholder(void *context, FILE *stream)
{
	const struct placeholder *placeholder = context;

	return view_write(placeholder->profile, placeholder->format, &placeholder->view, stream);
}

void record_outputs_hold_places(struct record_outputs *outputs, const struct profile *empty,
				const char *title)
{
	VECTOR_EACH(output, &outputs->list) {
		struct placeholder placeholder = { empty, output->format, { .title = title } };

		/* Folded stacks would be an empty file, which is no profile. */
		if (!output->is_stats && output->format != VIEW_FOLDED)
			error_destroy(
				output_hold_place(&output->file, fill_placeholder, &placeholder));
	}
}

struct error *record_outputs_replace_files(struct record_outputs *outputs,
					   const struct profile *profile, const char *title,
					   const struct recorder_stats *stats)
{
	struct error *first = NULL;

	VECTOR_EACH(output, &outputs->list) {
		struct error *error =
			output->file.name ? save(output, profile, title, stats) : NULL;

		output_set_aside(&output->file);
		if (first)
			error_destroy(error);
		else
			first = error;
	}
	return first;
}
