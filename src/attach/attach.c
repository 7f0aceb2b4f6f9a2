#include "attach/attach.h"

#include <errno.h>
#include <sys/mman.h>

#include "attach/attributes.h"
#include "attach/convert.h"
#include "base/numbers.h"
#include "base/output.h"

void attach_refuse(const struct attach_options *options, const char *path, struct error *error)
{
	const struct attach_result result = { path, ATTACH_REFUSED, .message = error->message };

	options->report(options->context, &result);
	error_destroy(error);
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
	result = conversion_result(&conversion);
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
		attach_refuse(options, path, error);
}
