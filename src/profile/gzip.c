#include "profile/gzip.h"

#include <errno.h>
#include <limits.h>
#include <stdbool.h>
#include <string.h>
#include <sys/stat.h>

#include "base/cleanup.h"
#include "base/numbers.h"

enum {
	GZIP_WINDOW = MAX_WBITS + 16, /* zlib's way to ask for the gzip wrapper. */
	/* Levels above this take twice as long, and save under 1% of a profile. */
	LEVEL = 7,
	CHUNK_SIZE = 32768,
	MOST_UNMEASURED = 64 << 20,
};

struct error *gzip_writer_init(struct gzip_writer *writer, FILE *stream, bool is_quick)
{
	*writer = (struct gzip_writer){ .stream = stream };
	if (deflateInit2(&writer->deflater, is_quick ? Z_BEST_SPEED : LEVEL, Z_DEFLATED,
			 GZIP_WINDOW, 8, Z_DEFAULT_STRATEGY))
		return error_no_memory();
	return NULL;
}

void gzip_writer_deinit(struct gzip_writer *writer)
{
	deflateEnd(&writer->deflater);
}

static void deflate_waiting(struct gzip_writer *writer, int flush)
{
	z_stream *deflater = &writer->deflater;
	uint8_t chunk[CHUNK_SIZE];

	deflater->next_in = writer->waiting;
	deflater->avail_in = (uInt)writer->waiting_size;
	writer->waiting_size = 0;
	while (!writer->write_errno) {
		size_t size;

		deflater->next_out = chunk;
		deflater->avail_out = sizeof chunk;
		deflate(deflater, flush);
		size = sizeof chunk - deflater->avail_out;
		if (fwrite(chunk, 1, size, writer->stream) != size)
			writer->write_errno = errno ? errno : EIO;
		if (deflater->avail_out)
			break;
	}
	deflater->next_out = NULL;
}

void gzip_write(struct gzip_writer *writer, const uint8_t *data, size_t size)
{
	while (size) {
		size_t part = MIN(size, sizeof writer->waiting - writer->waiting_size);

		memcpy(writer->waiting + writer->waiting_size, data, part);
		writer->waiting_size += part;
		data += part;
		size -= part;
		if (writer->waiting_size == sizeof writer->waiting)
			deflate_waiting(writer, Z_NO_FLUSH);
	}
}

void gzip_end_block(struct gzip_writer *writer)
{
	deflate_waiting(writer, Z_BLOCK);
}

struct error *gzip_writer_finish(struct gzip_writer *writer)
{
	deflate_waiting(writer, Z_FINISH);
	return writer->write_errno ? error_errno(writer->write_errno, "cannot write") : NULL;
}

struct input {
	FILE *stream;
	size_t limit;
	struct gzip_content file;
	size_t inflated_size;
};

static void input_deinit(struct input *input)
{
	gzip_content_deinit(&input->file);
}

static struct error *check_size(uint64_t size, size_t limit)
{
	if (size <= limit)
		return NULL;
	return error_with_code(EFBIG, "it holds more than the limit of %zu MiB", limit >> 20);
}

static struct error *append(struct gzip_content *content, const uint8_t *data, size_t size)
{
	if (!size)
		return NULL;
	TRY(VECTOR_RESERVE(&content->bytes, size));
	memcpy(content->bytes.items + content->bytes.count, data, size);
	content->bytes.count += size;
	return NULL;
}

static struct error *read_file(struct input *input)
{
	struct gzip_content *file = &input->file;
	struct stat status;
	size_t size;

	if (!fstat(fileno(input->stream), &status) && S_ISREG(status.st_mode))
		TRY(check_size((uint64_t)status.st_size, input->limit));
	do {
		uint8_t chunk[CHUNK_SIZE];

		size = fread(chunk, 1, sizeof chunk, input->stream);
		TRY(check_size(file->bytes.count + size, input->limit));
		TRY(append(file, chunk, size));
	} while (size);
	return ferror(input->stream) ? error_errno(errno, "cannot read") : NULL;
}

/* Keeps the content if it is no larger than `most_kept`, and measures it in any case. */
static struct error *inflate_members(struct gzip_content *content, struct input *input,
				     z_stream *inflater, size_t most_kept)
{
	uint8_t chunk[CHUNK_SIZE];

	inflater->next_in = input->file.bytes.items;
	inflater->avail_in = (uInt)input->file.bytes.count;
	input->inflated_size = content->bytes.count = 0;
	for (;;) {
		size_t size;
		int status;

		inflater->next_out = chunk;
		inflater->avail_out = sizeof chunk;
		status = inflate(inflater, Z_NO_FLUSH);
		size = sizeof chunk - inflater->avail_out;
		inflater->next_out = NULL;
		if (status == Z_MEM_ERROR)
			return error_no_memory();
		if (status == Z_BUF_ERROR)
			return error_new("the gzip data is cut short");
		if (status != Z_OK && status != Z_STREAM_END)
			return error_new("the gzip data is damaged (%s)",
					 inflater->msg ? inflater->msg : zError(status));
		input->inflated_size += size;
		TRY(check_size(input->inflated_size, input->limit));
		if (input->inflated_size <= most_kept)
			TRY(append(content, chunk, size));
		if (status == Z_STREAM_END) {
			inflateReset(inflater);
			if (!inflater->avail_in)
				return NULL;
		}
	}
}

/* Large content is inflated twice, so that what proves too large has taken little memory. */
static struct error *inflate_file(struct gzip_content *content, struct input *input,
				  z_stream *inflater)
{
	TRY(inflate_members(content, input, inflater, MOST_UNMEASURED));
	if (content->bytes.count == input->inflated_size)
		return NULL;
	VECTOR_DEINIT(&content->bytes);
	TRY(VECTOR_RESERVE(&content->bytes, input->inflated_size));
	return inflate_members(content, input, inflater, input->inflated_size);
}

struct error *gzip_content_read(struct gzip_content *content, FILE *stream, size_t limit)
{
	AUTO(input) input = { .stream = stream, .limit = MIN(limit, UINT_MAX) };
	z_stream inflater = { 0 };
	struct error *error;

	TRY(read_file(&input));
	if (input.file.bytes.count < 2 || memcmp(input.file.bytes.items, "\x1f\x8b", 2) != 0) {
		*content = input.file;
		input.file = (struct gzip_content){ 0 };
		return NULL;
	}
	if (inflateInit2(&inflater, GZIP_WINDOW))
		return error_no_memory();
	error = inflate_file(content, &input, &inflater);
	inflateEnd(&inflater);
	return error;
}

void gzip_content_deinit(struct gzip_content *content)
{
	VECTOR_DEINIT(&content->bytes);
}
