#include "profile/gzip.h"

#include <errno.h>
#include <stdbool.h>
#include <string.h>

#include "base/numbers.h"

enum {
	GZIP_WINDOW = MAX_WBITS + 16, /* zlib's way to ask for the gzip wrapper. */
	/* Levels above this take twice as long, and save under 1% of a profile. */
	LEVEL = 7,
	CHUNK_SIZE = 32768,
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
	z_stream inflater; /* Its `next_in` and `avail_in` track `chunk`, for plain files too. */
	uint8_t chunk[CHUNK_SIZE];
};

/* Afterwards, no input is available only at the end of the file. */
static struct error *refill(struct input *input)
{
	if (input->inflater.avail_in)
		return NULL;
	input->inflater.next_in = input->chunk;
	input->inflater.avail_in = (uInt)fread(input->chunk, 1, sizeof input->chunk, input->stream);
	return ferror(input->stream) ? error_errno(errno, "cannot read") : NULL;
}

static struct error *append(struct gzip_content *content, const uint8_t *data, size_t size,
			    size_t limit)
{
	if (size > limit - content->bytes.count)
		return error_with_code(EFBIG, "it holds more than the limit of %zu MiB",
				       limit >> 20);
	TRY(VECTOR_RESERVE(&content->bytes, size));
	memcpy(content->bytes.items + content->bytes.count, data, size);
	content->bytes.count += size;
	return NULL;
}

static struct error *inflate_members(struct gzip_content *content, struct input *input,
				     size_t limit)
{
	z_stream *inflater = &input->inflater;
	uint8_t chunk[CHUNK_SIZE];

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
		TRY(append(content, chunk, size, limit));
		TRY(refill(input));
		if (status == Z_STREAM_END) {
			if (!inflater->avail_in)
				return NULL;
			inflateReset(inflater);
		}
	}
}

struct error *gzip_content_read(struct gzip_content *content, FILE *stream, size_t limit)
{
	struct input input = { .stream = stream };
	struct error *error;

	TRY(refill(&input));
	if (input.inflater.avail_in >= 2 && !memcmp(input.chunk, "\x1f\x8b", 2)) {
		if (inflateInit2(&input.inflater, GZIP_WINDOW))
			return error_no_memory();
		error = inflate_members(content, &input, limit);
		inflateEnd(&input.inflater);
		return error;
	}
	while (input.inflater.avail_in) {
		TRY(append(content, input.chunk, input.inflater.avail_in, limit));
		input.inflater.avail_in = 0;
		TRY(refill(&input));
	}
	return NULL;
}

void gzip_content_deinit(struct gzip_content *content)
{
	VECTOR_DEINIT(&content->bytes);
}
